-- The bounds that the policy gives some subjects in place of the namespace's.
-- @include prelude
local SUBJECT_BOUNDS = prefix .. 'subject-bounds'

-- How many jobs each subject with a weight has started in its present turn.
local TURNS_TAKEN = prefix .. 'subject-turns'

local known_subjects, NONE = {}, {}

local function own_bounds(subject)
  if bound('hasSubjects') ~= 1 then return NONE end
  if not known_subjects[subject] then
    local named, others = unpack(redis.call('HMGET', SUBJECT_BOUNDS, subject, '*'))
    known_subjects[subject] = cjson.decode(named or others or '{}')
  end
  return known_subjects[subject]
end

local function subject_bound(subject, name) return own_bounds(subject)[name] or bound(name) end

-- Counts one job that is released. True if the subject keeps its turn for another.
local function keeps_turn(subject, its_pools_key)
  local weight = own_bounds(subject).weight or 1
  if weight == 1 then return false end
  if redis.call('HINCRBY', TURNS_TAKEN, subject, 1) < weight and redis.call('EXISTS', its_pools_key) == 1 then return true end
  redis.call('HDEL', TURNS_TAKEN, subject)
  return false
end
