-- Reads a job's state, and its result if it has one.
-- In:  id
-- Out: nil for no job; {'waiting' or 'running', subject, ms until it is overdue or nil};
--      {'finished', subject, result}; {'evicted', subject, the record's fields, the job's metadata or ''}; or {'newer'}
-- @include prelude ledger result-index
local id = ARGV[1]
local version, state, subject, entry = fields_of(id, 'v', 'state', 'subject', 'resultEntry')
if is_newer(version) then return {'newer'} end

if state ~= 'finished' or redis.call('HEXISTS', LEDGER, id) == 1 then
  local condition = checked_state(id, fields_of(id, 'v', 'state'))
  if not condition then return nil end
  local due = due_at(id, condition)
  return {score_in(LEASES, id) and 'running' or 'waiting', entry_of(id).subject, due and math.ceil(due - now) or false}
end
local stored = entry and redis.pcall('XRANGE', RESULTS, entry, entry)[1]
local fields = stored and stored[2] or {}
for i = 1, #fields, 2 do
  if fields[i] == 'v' and is_newer(fields[i + 1]) then return {'newer'} end
  if fields[i] == 'result' then return {'finished', subject or '', fields[i + 1]} end
end
local indexed = indexed_result(string.match(entry or '', '^%d+') or 0)
return {'evicted', subject or '', redis.call('HGETALL', job_key(id)), indexed and indexed.id == id and indexed.metadata or ''}
