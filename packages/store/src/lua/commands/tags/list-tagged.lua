-- Lists the newest jobs with a tag.
-- In:  subject, tag, the seq that they must be below, how many, '1' for waiting jobs, '1' for running ones, then other groups
-- Out: {how many there are in all, and for each {id, seq, submittedAt, tags, 1 if it has a lease, its group or 0,
--      the record's outcome, exitCode, errorCode, finishedAt and wallMs}}
-- @include prelude tracked tags
local key, before, most = tag_key(ARGV[1], ARGV[2]), math.min(tonumber(ARGV[3]), GROUP_SPAN), tonumber(ARGV[4])
local found, total = {}, 0

local function add_group(group, wanted, except)
  local from = group * GROUP_SPAN
  local page = redis.call('ZRANGE', key, digits(from + before - 1), digits(from), 'BYSCORE', 'REV', 'LIMIT', 0, wanted, 'WITHSCORES')
  for id, score in pairs(to_hash(page)) do
    if not except[id] then found[#found + 1] = {id, score - from} end
  end
  total = total + count_group(key, group)
end

local leased = running_with(key)
local running = to_hash(leased)
if ARGV[5] == '1' then
  add_group(0, most + #leased / 2, running)
  total = total - #leased / 2
end
for id, seq in pairs(ARGV[6] == '1' and running or {}) do
  if tonumber(seq) < before then found[#found + 1] = {id, tonumber(seq)} end
  total = total + 1
end
for i = 7, #ARGV do add_group(tonumber(ARGV[i]), most, {}) end

table.sort(found, function(one, other) return one[2] > other[2] end)
local rows = {}
for i = 1, math.min(#found, most) do
  local id, seq = unpack(found[i])
  local job = tracked_of(id) or {submittedAt = 0, tags = '{}'}
  rows[i] = {id, seq, job.submittedAt, job.tags, running[id] and 1 or 0, job.group or 0,
    {fields_of(id, 'outcome', 'exitCode', 'errorCode', 'finishedAt', 'wallMs')}}
end
return {total, rows}
