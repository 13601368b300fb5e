-- Reads the index of results, which retention.lua keeps. An entry has a summary once its result has been evicted.
-- It is a line of JSON and then the job's metadata as it is, which escaping could make six times as long.
-- @include prelude
local RESULT_INDEX = prefix .. 'result-index'

local function read_entry(member)
  if not member then return nil end
  local line_end = string.find(member, '\n', 1, true)
  local seq, at, subject, id, bytes, summary = unpack(cjson.decode(string.sub(member, 1, line_end)))
  local metadata = string.sub(member, line_end + 1)
  return {seq = seq, at = at, subject = subject, id = id, bytes = bytes, metadata = metadata, summary = summary}
end

local function indexed_result(seq) return read_entry(redis.call('ZRANGE', RESULT_INDEX, seq, seq, 'BYSCORE')[1]) end
