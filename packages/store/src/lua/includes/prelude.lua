-- The keys and helpers that every script has. KEYS[1] is the namespace's prefix, whose hash tag all its keys share.
-- Redis does not roll a script back, so each one checks first and makes the audit event its first write.
local prefix = KEYS[1]
local STATE, BOUNDS, LEDGER = prefix .. 'state', prefix .. 'bounds', prefix .. 'ledger'
local OUTBOX, LEASES, DUE, BACKOFF = prefix .. 'outbox', prefix .. 'leases', prefix .. 'due', prefix .. 'backoff'
local AUDIT, RESULTS, REVOKED = prefix .. 'audit', prefix .. 'results', prefix .. 'revoked'

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Returns a function that names keys. Each name is kept, since joining it takes longer than finding it.
local function keys_under(start)
  local keys = {}
  return function(name)
    local key = keys[name] or prefix .. start .. name
    keys[name] = key
    return key
  end
end

local job_key = keys_under('job:')
local function number_in(key, field) return tonumber(redis.call('HGET', key, field)) end
local function score_in(key, member) return tonumber(redis.call('ZSCORE', key, member)) end

-- The members of a sorted set whose time has come, a hundred at once by default.
local function due_in(key, time, most) return redis.call('ZRANGE', key, '-inf', time, 'BYSCORE', 'LIMIT', 0, most or 100) end

-- A record that is no hash reads as empty, so that it cannot fail a script that serves other jobs too.
local function fields_of(id, ...) return unpack(redis.pcall('HMGET', job_key(id), ...)) end

local function is_newer(version) return (tonumber(version) or 1) > 1 end

-- Lua would write a large number with an exponent.
local function digits(number) return string.format('%d', number) end
local NOW = digits(now)

local function to_hash(pairs)
  local hash = {}
  for i = 1, #pairs, 2 do hash[pairs[i]] = pairs[i + 1] end
  return hash
end

local function read_hash(key) return to_hash(redis.call('HGETALL', key)) end

-- The state and the bounds are each read once. The state is written once, at the end, even if a call has failed.
local known_state, known_bounds, changed, counters = nil, nil, {}, {}

local function state_of(name)
  known_state = known_state or read_hash(STATE)
  return known_state[name]
end

local function set_state(name, value)
  if state_of(name) ~= value then known_state[name], changed[name], counters[name] = value, true, nil end
  return value
end

local function counter(name)
  if not counters[name] then counters[name] = tonumber(state_of(name)) or 0 end
  return counters[name]
end

local function count(name, change)
  local value = counter(name) + change
  counters[name], known_state[name], changed[name] = value, value, true
  return value
end

local function table_in(tables, key)
  if not tables[key] then tables[key] = {} end
  return tables[key]
end

-- For hashes whose fields many jobs share. Each field is read once, so they must be changed through these functions.
local known_fields = {}

local function field_in(key, field)
  local known = table_in(known_fields, key)
  if known[field] == nil then known[field] = redis.call('HGET', key, field) end
  return known[field]
end

-- A new table each time, so a change to it counts only once it is saved.
local function json_in(key, field)
  local json = field_in(key, field)
  return json and cjson.decode(json) or nil
end

-- With no value, this deletes the field.
local function save_json(key, field, value)
  local json = value and cjson.encode(value) or false
  if json then redis.call('HSET', key, field, json) else redis.call('HDEL', key, field) end
  table_in(known_fields, key)[field] = json
end

local function delete_hash(key)
  redis.call('UNLINK', key)
  known_fields[key] = nil
end

-- Totals are written at the end too. Their hashes keep no zeros.
local additions = {}

local function add_to(key, field, change)
  local changes = table_in(additions, key)
  changes[field] = (changes[field] or 0) + change
end

local function total_in(key, field) return (tonumber(field_in(key, field)) or 0) + (table_in(additions, key)[field] or 0) end

-- For other files that put work off until every call of this run has been made.
local put_off = {}
local function at_end(work) put_off[#put_off + 1] = work end
local function do_put_off() for _, work in ipairs(put_off) do work() end end

local function save_state()
  for key, changes in pairs(additions) do
    for field, change in pairs(changes) do
      local total = change ~= 0 and tonumber(redis.pcall('HINCRBY', key, field, digits(change)))
      if total and total <= 0 then redis.call('HDEL', key, field) end
    end
  end
  local fields = {}
  for name in pairs(changed) do
    local value = known_state[name]
    fields[#fields + 1] = name
    fields[#fields + 1] = type(value) == 'number' and digits(value) or value
  end
  if #fields > 0 then redis.call('HSET', STATE, unpack(fields)) end
end

local known_revocations = {}
local function is_revoked(token_id)
  known_revocations[token_id] = known_revocations[token_id] or redis.call('SISMEMBER', REVOKED, token_id)
  return known_revocations[token_id] == 1
end

local function bound(name)
  if not known_bounds then
    known_bounds = read_hash(BOUNDS)
    for each, value in pairs(known_bounds) do known_bounds[each] = tonumber(value) end
  end
  return known_bounds[name] or DEFAULT_BOUNDS[name] or math.huge
end
