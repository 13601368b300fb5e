-- Appends a running job's output, numbered on from that of its earlier attempts.
-- In:  id, attempt id, the number of the oldest chunk to keep or 0 for all, the size of those kept,
--      and then the number, stream, offset and bytes of each new chunk
-- @include prelude live-bytes
local id, attempt_id, oldest, bytes = unpack(ARGV, 1, 4)
local state, holder, attempt, subject, base, last, earlier_bytes, session, held =
  fields_of(id, 'state', 'attemptId', 'attempts', 'subject', 'liveBase', 'liveSeq', 'liveBaseBytes', 'session', 'heldOutput')
if state ~= 'running' or holder ~= attempt_id then return end
local live = prefix .. 'live:' .. id
base, last = tonumber(base) or 0, tonumber(last) or 0

for i = 5, #ARGV, 4 do
  -- Or else it is a resent command.
  if base + ARGV[i] > last then
    last = base + ARGV[i]
    redis.call('XADD', live, digits(last) .. '-0', 'attempt', attempt, 'stream', ARGV[i + 1], 'offset', ARGV[i + 2], 'data', ARGV[i + 3])
  end
end
if oldest ~= '0' then redis.call('XTRIM', live, 'MINID', digits(base + oldest)) end
if session then
  local LAST_CHUNK_BYTES = 65536
  held, bytes = tonumber(held) or 0, tonumber(bytes)
  if bytes > LAST_CHUNK_BYTES and not fits_live_share(subject, bytes - held) then
    redis.call('XTRIM', live, 'MAXLEN', 1)
    bytes = LAST_CHUNK_BYTES
  end
  hold_live_bytes(id, subject, 'heldOutput', held, bytes)
end
redis.call('HSET', job_key(id), 'liveSeq', digits(last), 'liveBytes', digits(bytes + (oldest == '0' and tonumber(earlier_bytes) or 0)))
redis.call('PUBLISH', prefix .. 'output:' .. subject, 'output ' .. id)
