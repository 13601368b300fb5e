-- Accepts a job, if it is new and there is room for it.
-- In:  id, subject, token id, job, its digest, token, audit payload, and JSON with
--      keyDigest, rank, memory, retries, expiresInMs and willWait (the producer will wait for room)
-- Out: {'accepted', the job's id, released ids}, {'conflict', the other job's id}, {'revoked'},
--      or {'full', what is full, its bound, 1 if finishing and sealing what is there would not make room}
local id, subject, token_id, job, job_digest, token, payload = unpack(ARGV, 1, 7)
local terms = cjson.decode(ARGV[8])
local REFUSAL_REMEMBERED_MS, RANK_SPAN = 60000, 2 ^ 48
-- The rest of maxmemory is for the results of the jobs that have been accepted.
local MAXMEMORY_SHARE = 0.7

-- A resent command.
if redis.call('EXISTS', job_key(id)) == 1 then return {'accepted', id, {}} end
if redis.call('SISMEMBER', REVOKED, token_id) == 1 then return {'revoked'} end

local claim = terms.keyDigest and prefix .. 'key:' .. terms.keyDigest
local earlier, earlier_digest = string.match(claim and redis.call('GET', claim) or '', '^(%S+) (%S+)$')
if earlier then return earlier_digest == job_digest and {'accepted', earlier, {}} or {'conflict', earlier} end

local bytes = #job + #token + RECORD_BYTES
local refusal = '{"code":"queue_full",' .. string.sub(payload, 2)

local function out_of_storage()
  if stored_bytes() + bytes > bound('bytes') then return 'bytes', bound('bytes'), stored_bytes() + bytes - bound('bytes') end
  local memory = redis.call('INFO', 'memory')
  local function figure(name) return tonumber(string.match(memory, '\n' .. name .. ':(%d+)')) or 0 end
  local maxmemory = figure('maxmemory')
  if maxmemory ~= counter('maxmemory') then redis.call('HSET', STATE, 'maxmemory', digits(maxmemory)) end
  local used = figure('used_memory') - figure('mem_not_counted_for_evict')
  local excess = used + bytes - maxmemory * MAXMEMORY_SHARE
  if maxmemory > 0 and excess > 0 then return 'maxmemory', maxmemory, excess end
end

local scope, limit, excess = out_of_storage()
if scope then
  local notary = redis.call('HMGET', prefix .. 'notary', 'heldUntil', 'problem')
  local is_sealing = (tonumber(notary[1]) or 0) > now and notary[2] == ''
  local lasting = excess > counter('inputBytes') + (is_sealing and counter('auditBytes') or 0)
  -- One event a minute stands for them all, since events take the very room that is lacking.
  if lasting or not terms.willWait then audit_once('storage', REFUSAL_REMEMBERED_MS, 'job.refused', id, refusal) end
  return {'full', scope, limit, lasting and 1 or 0}
end

for _, depth in ipairs({{'perSubject', number_in(WAITING, subject) or 0}, {'perNamespace', counter('waiting')}}) do
  local name, waiting = unpack(depth)
  -- A producer that can wait leaves a tenth of the room to those that cannot.
  if terms.willWait and waiting >= math.ceil(bound(name) * 0.9) then return {'full', name, bound(name), 0} end
  if waiting >= bound(name) then
    audit_once(id, REFUSAL_REMEMBERED_MS, 'job.refused', id, refusal)
    return {'full', name, bound(name), 0}
  end
end

local seq = audit('job.submitted', id, payload)
local entry = {subject = subject, tokenId = token_id, keyDigest = terms.keyDigest, bytes = bytes, memory = terms.memory,
  position = digits(terms.rank * RANK_SPAN + seq)}
redis.call('HSET', job_key(id), 'v', 1, 'state', 'waiting', 'subject', subject, 'job', job, 'token', token,
  'submittedAt', digits(now), 'retries', terms.retries)
redis.call('HSET', LEDGER, id, cjson.encode(entry))
redis.call('HINCRBY', STATE, 'inputBytes', bytes)
if claim then redis.call('SET', claim, id .. ' ' .. job_digest) end
if terms.expiresInMs then redis.call('ZADD', DUE, now + terms.expiresInMs, id) end
count_waiting(subject, 1)
join_lane(id, entry)
return {'accepted', id, release()}
