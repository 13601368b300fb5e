-- In:  ids
-- Out: for each, the record's v, state, subject, resultLength, stdoutBytes and stderrBytes, or nothing if it is damaged
-- @include prelude
local records = {}
for i, id in ipairs(ARGV) do records[i] = {fields_of(id, 'v', 'state', 'subject', 'resultLength', 'stdoutBytes', 'stderrBytes')} end
return records
