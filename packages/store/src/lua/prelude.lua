-- Put in front of every script. KEYS[1] is the namespace's prefix, whose hash tag all its keys share.
-- Redis does not roll a script back, so each one checks first and makes the audit event its first write.
local prefix = KEYS[1]
local STATE, BOUNDS, LEDGER = prefix .. 'state', prefix .. 'bounds', prefix .. 'ledger'
local OUTBOX, LEASES, DUE, BACKOFF = prefix .. 'outbox', prefix .. 'leases', prefix .. 'due', prefix .. 'backoff'
local AUDIT, RESULTS, REVOKED = prefix .. 'audit', prefix .. 'results', prefix .. 'revoked'

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function job_key(id) return prefix .. 'job:' .. id end
local function number_in(key, field) return tonumber(redis.call('HGET', key, field)) end
local function score_in(key, member) return tonumber(redis.call('ZSCORE', key, member)) end
local function counter(name) return number_in(STATE, name) or 0 end
local function bound(name) return number_in(BOUNDS, name) or DEFAULT_BOUNDS[name] or math.huge end

-- A record that is no hash reads as empty, so that it cannot fail a script that serves other jobs too.
local function fields_of(id, ...) return unpack(redis.pcall('HMGET', job_key(id), ...)) end

-- Lua would write a large number with an exponent.
local function digits(number) return string.format('%.0f', number) end
