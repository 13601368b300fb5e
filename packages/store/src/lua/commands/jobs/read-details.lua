-- Reads what the audit trail lacks: an unfinished job's text, or a finished job's metadata.
-- In:  how many bytes are enough, and ids
-- Out: for as many of the ids as fit, the subject, the job and the metadata, each of which may be ''
-- @include prelude result-index
local room, details = tonumber(ARGV[1]), {}
for i = 2, #ARGV do
  local version, subject, job, entry = fields_of(ARGV[i], 'v', 'subject', 'job', 'resultEntry')
  if is_newer(version) then subject, job, entry = nil, nil, nil end
  local indexed = entry and indexed_result(string.match(entry, '^%d+') or 0)
  local metadata = indexed and indexed.id == ARGV[i] and indexed.metadata or ''
  details[i - 1] = {subject or '', job or '', metadata}
  room = room - #(job or '') - #metadata
  if room <= 0 then break end
end
return details
