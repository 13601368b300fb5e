-- About the least that Redis must do for a job that goes well, so that the promises could hold if it did not: counts for the
-- bounds and caps, turns, a line for each workspace, the outbox, leases, the audit trail, results and CPU time.
-- A job's record, and its places in the ledger, the outbox and the leases, are stored as earlier versions of execfleet expect them.
-- Nothing acts on those: a bound, a cancel or a resent call is an error, no lease is renewed, and no result is evicted.
-- There is one pool, with one worker.
-- In:  the worker's slots, the time in ISO 8601, and for each call how many arguments follow, its name and those
-- Out: the jobs that have got a slot, if the caller is the worker
local prefix, slots, iso_now = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local MOST_WAITING, MOST_BYTES, MOST_RUNNING, LEASE_MS, RETENTION_MS = 1000000, 2 ^ 40, 1000, 15000, 86400000
local STATE, TURNS, OUTBOX, LEASES = prefix .. 'state', prefix .. 'turns', prefix .. 'outbox', prefix .. 'leases'
local LEDGER, ARRIVALS = prefix .. 'ledger', prefix .. 'arrivals'
local call, format = redis.call, string.format
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local NOW, LEASE_END, KEPT_UNTIL = format('%d', now), format('%d', now + LEASE_MS), format('%d', now + RETENTION_MS)

local state = call('HMGET', STATE, 'auditSeq', 'floor')
local audit_seq, totals = tonumber(state[1]) or 0, cmsgpack.unpack(state[2] or cmsgpack.pack({0, 0, 0, 0}))
local RESULT_SEQ, WAITING, RUNNING, BYTES, CPU_MS = 1, 2, 3, 4, 5

local subjects, valid_tokens = {}, {}
local function totals_of(subject)
  subjects[subject] = subjects[subject] or cmsgpack.unpack(call('GET', prefix .. 'of:' .. subject) or cmsgpack.pack({0, 0, 0, 0, 0}))
  return subjects[subject]
end

local function count(subject, what, change)
  local own = totals_of(subject)
  totals[what], own[what] = totals[what] + change, own[what] + change
end

local function check_token(id)
  valid_tokens[id] = valid_tokens[id] or assert(call('SISMEMBER', prefix .. 'revoked', id) == 0)
end

local function audit(kind, id, payload)
  audit_seq = audit_seq + 1
  local seq = format('%d', audit_seq)
  call('XADD', prefix .. 'audit', seq .. '-0', 'event',
    '{"jobId":"' .. id .. '","kind":"' .. kind .. '","payload":' .. payload .. ',"seq":' .. seq .. ',"time":"' .. iso_now .. '","v":1}')
  return seq
end

local function enqueue(id, subject)
  if call('RPUSH', prefix .. 'queue:' .. subject, id) == 1 then call('RPUSH', TURNS, subject) end
end

-- All of a run's additions to a key go in one command, and so do all its removals. Their order does not matter, since no
-- run both adds and removes one job.
local merged = {ZADD = {}, ZREM = {}, SADD = {}, SREM = {}, HSET = {}, HDEL = {}, RPUSH = {}}

local function later(command, key, first, second)
  local values = merged[command][key] or {}
  merged[command][key], values[#values + 1] = values, first
  values[#values + 1] = second
end

local steps, admitted = {}, {}

function steps.admit(id, subject, workspace, payload, token_id, job, token, inputs, reply_to)
  local key, bytes = prefix .. 'job:' .. id, #job + #token + #inputs
  check_token(token_id)
  assert(totals[WAITING] < MOST_WAITING and totals_of(subject)[WAITING] < MOST_WAITING and totals[BYTES] + bytes < MOST_BYTES)
  assert(call('EXISTS', key) == 0)
  local seq = audit('job.submitted', id, payload)
  call('HSET', key, 'v', '1', 'state', 'waiting', 'subject', subject, 'job', job, 'token', token, 'submittedAt', NOW, 'replyTo', reply_to)
  if inputs ~= '' then call('HSET', key, 'inputs', inputs) end
  admitted[id] = {job, token, NOW, reply_to, inputs}
  later('HSET', LEDGER, id, format('{"subject":"%s","tokenId":"%s","bytes":%d,"position":"%s"}', subject, token_id, bytes, seq))
  later('ZADD', ARRIVALS, NOW, id)
  count(subject, WAITING, 1)
  count(subject, BYTES, bytes)
  if workspace == '' or call('RPUSH', prefix .. 'line:' .. workspace, id) == 1 then enqueue(id, subject) end
end

function steps.start(id, subject, attempt, payload, token_id)
  local key = prefix .. 'job:' .. id
  local state, stop = unpack(call('HMGET', key, 'state', 'stop'))
  assert(state == 'waiting' and not stop)
  check_token(token_id)
  audit('tool.call.dispatched', id, payload)
  call('HSET', key, 'state', 'running', 'attempts', '1', 'attemptId', attempt, 'worker', 'floor', 'startedAt', NOW,
    'leaseMs', '15000', 'tokenId', token_id)
  later('ZADD', LEASES, LEASE_END, id)
  later('ZREM', OUTBOX, id)
  later('ZREM', ARRIVALS, id)
  count(subject, WAITING, -1)
end

function steps.finish(id, subject, attempt, payload, result, workspace, reply_to, cpu_ms, ...)
  local key = prefix .. 'job:' .. id
  assert(call('HGET', key, 'attemptId') == attempt)
  audit('job.finished', id, payload)
  count(subject, RESULT_SEQ, 1)
  local entry = format('%d-0', totals[RESULT_SEQ])
  call('XADD', prefix .. 'results', entry, 'v', '1', 'time', iso_now, 'subject', subject, 'result', result)
  call('UNLINK', key)
  call('HSET', key, 'v', '1', 'state', 'finished', 'subject', subject, 'resultEntry', entry, 'outcome', 'exited', ...)
  call('PEXPIREAT', key, KEPT_UNTIL)
  call('PUBLISH', reply_to, result)
  call('PUBLISH', prefix .. 'finished:' .. subject, id)
  later('RPUSH', prefix .. 'result-seqs:' .. subject, entry)
  later('HDEL', LEDGER, id)
  later('ZREM', LEASES, id)
  later('SREM', prefix .. 'active:' .. subject, id)
  count(subject, BYTES, #result)
  count(subject, RUNNING, -1)
  subjects[subject][CPU_MS] = subjects[subject][CPU_MS] + cpu_ms
  if workspace == '' then return end
  call('LPOP', prefix .. 'line:' .. workspace)
  local following = call('LINDEX', prefix .. 'line:' .. workspace, 0)
  if following then enqueue(following, subject) end
end

local at = 3
while at < #ARGV do
  local last = at + ARGV[at]
  steps[ARGV[at + 1]](unpack(ARGV, at + 2, last))
  at = last + 1
end

local released = {}

local function release(id, subject)
  assert(totals_of(subject)[RUNNING] < MOST_RUNNING)
  later('ZADD', OUTBOX, NOW, id)
  later('SADD', prefix .. 'active:' .. subject, id)
  count(subject, RUNNING, 1)
  local fields = admitted[id] or call('HMGET', prefix .. 'job:' .. id, 'job', 'token', 'submittedAt', 'replyTo', 'inputs')
  local record = table.concat({id, subject, fields[1], fields[2], fields[3], fields[4], fields[5] or ''}, '\n')
  if ARGV[4] == 'admit' then call('PUBLISH', prefix .. 'worker', record) else released[#released + 1] = record end
end

-- A subject takes its share of the free slots in one turn.
while totals[RUNNING] < slots do
  local subject, free = call('LPOP', TURNS), slots - totals[RUNNING]
  if not subject then break end
  local queue, share = prefix .. 'queue:' .. subject, free > 1 and math.ceil(free / (call('LLEN', TURNS) + 1)) or 1
  for _, id in ipairs(call('LPOP', queue, format('%d', share))) do release(id, subject) end
  if call('EXISTS', queue) == 1 then call('RPUSH', TURNS, subject) end
end

for command, keys in pairs(merged) do
  for key, values in pairs(keys) do call(command, key, unpack(values)) end
end
for subject, own in pairs(subjects) do call('SET', prefix .. 'of:' .. subject, cmsgpack.pack(own)) end
call('HSET', STATE, 'auditSeq', format('%d', audit_seq), 'floor', cmsgpack.pack(totals))
return released
