-- About the least that Redis must write for a job that goes well, so that the promises could hold if it did not: counts
-- for the bounds and caps, turns, a line for each workspace, the outbox, leases, the audit trail, results and CPU time.
-- Nothing acts on those: a bound or a resent call is an error, no lease is renewed, and no result is evicted.
-- There is one pool, with one worker.
-- In:  the worker's slots, the time in ISO 8601, and for each call its name and six arguments
-- Out: the jobs that have got a slot, if the caller is the worker
local prefix, slots, iso_now = KEYS[1], tonumber(ARGV[1]), ARGV[2]
local MOST_WAITING, MOST_BYTES, MOST_RUNNING, LEASE_MS, RETENTION_MS = 1000000, 2 ^ 40, 1000, 15000, 86400000
local STATE, TURNS, OUTBOX, LEASES = prefix .. 'state', prefix .. 'turns', prefix .. 'outbox', prefix .. 'leases'
local call, format = redis.call, string.format
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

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
end

local function enqueue(id, subject)
  if call('RPUSH', prefix .. 'queue:' .. subject, id) == 1 then call('RPUSH', TURNS, subject) end
end

local steps = {}

function steps.admit(id, subject, workspace, payload, token_id, record)
  check_token(token_id)
  assert(totals[WAITING] < MOST_WAITING and totals_of(subject)[WAITING] < MOST_WAITING and totals[BYTES] + #record < MOST_BYTES)
  if not call('SET', prefix .. 'job:' .. id, record, 'NX') then return end
  audit('job.submitted', id, payload)
  count(subject, WAITING, 1)
  count(subject, BYTES, #record)
  if workspace == '' or call('RPUSH', prefix .. 'line:' .. workspace, id) == 1 then enqueue(id, subject) end
end

function steps.start(id, subject, attempt, payload, token_id)
  check_token(token_id)
  assert(call('ZREM', OUTBOX, id) == 1)
  audit('tool.call.dispatched', id, payload)
  call('ZADD', LEASES, format('%d', now + LEASE_MS), id .. attempt)
  count(subject, WAITING, -1)
end

function steps.finish(id, subject, attempt, payload, result, json)
  local workspace, reply_to, cpu_ms, summary = unpack(cjson.decode(json))
  assert(call('ZREM', LEASES, id .. attempt) == 1)
  audit('job.finished', id, payload)
  count(subject, RESULT_SEQ, 1)
  local seq = format('%d', totals[RESULT_SEQ])
  call('XADD', prefix .. 'results', seq .. '-0', 'v', '1', 'time', iso_now, 'subject', subject, 'result', result)
  call('RPUSH', prefix .. 'result-seqs:' .. subject, seq)
  call('SET', prefix .. 'job:' .. id, seq .. ' ' .. summary, 'PX', RETENTION_MS)
  call('PUBLISH', reply_to, id .. result)
  count(subject, BYTES, #result)
  count(subject, RUNNING, -1)
  subjects[subject][CPU_MS] = subjects[subject][CPU_MS] + cpu_ms
  if workspace == '' then return end
  call('LPOP', prefix .. 'line:' .. workspace)
  local following = call('LINDEX', prefix .. 'line:' .. workspace, 0)
  if following then enqueue(following, subject) end
end

for at = 3, #ARGV, 7 do steps[ARGV[at]](unpack(ARGV, at + 1, at + 6)) end

local released = {}
while totals[RUNNING] < slots do
  local subject = call('LPOP', TURNS)
  if not subject then break end
  assert(totals_of(subject)[RUNNING] < MOST_RUNNING)
  local id = call('LPOP', prefix .. 'queue:' .. subject)
  if call('EXISTS', prefix .. 'queue:' .. subject) == 1 then call('RPUSH', TURNS, subject) end
  call('ZADD', OUTBOX, format('%d', now), id)
  count(subject, RUNNING, 1)
  local record = call('GET', prefix .. 'job:' .. id)
  if ARGV[3] == 'admit' then call('PUBLISH', prefix .. 'worker', record) else released[#released + 1] = record end
end

for subject, own in pairs(subjects) do call('SET', prefix .. 'of:' .. subject, cmsgpack.pack(own)) end
call('HSET', STATE, 'auditSeq', format('%d', audit_seq), 'floor', cmsgpack.pack(totals))
return released
