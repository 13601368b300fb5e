-- Stores one chunk of a job's inputs, which admit has reserved room for, or of the files that an attempt collected.
-- In:  'input' or 'files'; id; the inputs' size or the attempt id; the chunk's number, or -1 to give the inputs up; its bytes
-- Out: 'stored'; 'unwanted' if the reservation or the attempt has ended; 'full';
--      'wait' if it is to be sent again in a moment; or {'too_large', the most that a result may take}
-- @include prelude budget
local kind, id, claim, number, chunk = unpack(ARGV)
local MAXMEMORY_SHARE = 0.9

-- Files cannot be evicted until their job has finished, so a subject may have only so many on their way.
-- The job that began first always goes on.
local function must_wait(subject, bytes)
  local first
  for _, job in ipairs(redis.call('ZRANGE', collecting_key(subject), 0, -1)) do
    local lease_end = score_in(LEASES, job)
    if not lease_end then redis.call('ZREM', collecting_key(subject), job) end
    if job == id or (lease_end or 0) > now then
      first = first or job
      if job ~= id then bytes = bytes + (tonumber(fields_of(job, 'collected') or 0) or 0) end
    end
  end
  return first and first ~= id and bytes > result_bound() / 8
end

local subject, sent, added = nil, 0, 0
if kind == 'input' then
  local reservation = id .. ' ' .. claim
  if not score_in(STAGING, reservation) then return 'unwanted' end
  if number == '-1' then
    unstage(reservation)
    return 'unwanted'
  end
  redis.call('ZADD', STAGING, now + STAGED_FOR_MS, reservation)
else
  local state, holder, collected
  state, holder, subject, collected = fields_of(id, 'state', 'attemptId', 'subject', 'collected')
  if state ~= 'running' or holder ~= claim then return 'unwanted' end
  sent = number * CHUNK_BYTES + #chunk
  added = math.max(sent - (tonumber(collected) or 0), 0)
  if sent > result_bound() then return {'too_large', result_bound()} end
  -- Small files never wait.
  if number ~= '0' and must_wait(subject, sent) then return 'wait' end
end

-- Inputs have been counted since their reservation, and a resent chunk adds nothing.
local maxmemory = counter('maxmemory')
if maxmemory > 0 and used_memory(stored_bytes()) + added > maxmemory * MAXMEMORY_SHARE then return 'full' end
redis.call('HSET', prefix .. kind .. ':' .. id, number, chunk)
if added > 0 then
  count('collectedBytes', added)
  redis.call('HSET', job_key(id), 'collected', digits(sent))
  redis.call('ZADD', collecting_key(subject), 'NX', NOW, id)
end
return 'stored'
