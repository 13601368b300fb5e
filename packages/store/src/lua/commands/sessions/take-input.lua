-- Gives a job's worker the next messages of its live input, and drops those that the worker has.
-- In:  id, attempt id, the number of the last message that it has, and what all that it has delivered counts for in bytes
-- Out: the messages, as XRANGE gives them
-- @include prelude live-bytes
local id, attempt_id, after, delivered = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local MOST_AT_ONCE = 256
local state, holder, subject, last, held, freed = fields_of(id, 'state', 'attemptId', 'subject', 'inputSeq', 'heldInput', 'freedInput')
if state ~= 'running' or holder ~= attempt_id then return {} end
-- A failover has lost messages that the worker had. New ones must not get their numbers.
if after > (tonumber(last) or 0) then redis.call('HSET', job_key(id), 'inputSeq', digits(after)) end
if not last then return {} end

held, freed = tonumber(held) or 0, tonumber(freed) or 0
if delivered > freed then
  hold_live_bytes(id, subject, 'heldInput', held, math.max(held - (delivered - freed), 0))
  redis.call('HSET', job_key(id), 'freedInput', digits(delivered))
  if held >= UNREAD_BYTES then redis.call('PUBLISH', prefix .. 'output:' .. subject, 'room ' .. id) end
end
redis.call('XTRIM', live_input_key(id), 'MINID', digits(after + 1))
return redis.call('XRANGE', live_input_key(id), digits(after + 1), '+', 'COUNT', MOST_AT_ONCE)
