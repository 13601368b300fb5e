-- In:  subject, tag
-- Out: {how many of its jobs are unfinished, how many are running, JSON with the size of each other group}
-- @include tags
local key, sizes = tag_key(ARGV[1], ARGV[2]), {}
for name, group in pairs(TAG_GROUPS) do sizes[name] = count_group(key, group) end
return {count_group(key, 0), #running_with(key) / 2, cjson.encode(sizes)}
