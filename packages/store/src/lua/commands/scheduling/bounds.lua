-- Replaces the namespace's bounds.
-- In:  '1' to do so only if it has none, as after Redis has lost its data; JSON with each subject's own bounds
--      as JSON; then names and values
-- @include prelude subject-queues subject-bounds
if ARGV[1] == '1' and redis.call('EXISTS', BOUNDS) == 1 then return end
redis.call('DEL', BOUNDS, SUBJECT_BOUNDS, TURNS_TAKEN)
redis.call('HSET', BOUNDS, unpack(ARGV, 3))
local subjects = cjson.decode(ARGV[2])
for subject, json in pairs(subjects) do redis.call('HSET', SUBJECT_BOUNDS, subject, json) end
if next(subjects) then redis.call('HSET', BOUNDS, 'hasSubjects', 1) end
-- A cap may have been raised.
resume_all_subjects()
