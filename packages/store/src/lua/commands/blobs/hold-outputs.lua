-- Keeps the blobs that a running job has made, for as long as its result will be kept.
-- In:  id; the attempt's id; 'result' or 'transfer'; where the bytes of its inline files are, or ''; and the blobs
-- Out: {'ok'}, {'missing', a blob}, or {'ended'} if the attempt no longer holds the job
-- @include prelude blobs
local id, attempt_id, why, inline_files = unpack(ARGV, 1, 4)
local state, holder, subject = fields_of(id, 'state', 'attemptId', 'subject')
if state ~= 'running' or holder ~= attempt_id then return {'ended'} end
local held = {}
for i = 5, #ARGV do
  if not blob_of(subject, ARGV[i]) then return {'missing', ARGV[i]} end
  held[ARGV[i]] = why
end
hold_for_job(id, subject, held)
if inline_files ~= '' then redis.call('HSET', prefix .. 'files:' .. id, 'blob', inline_files) end
return {'ok'}
