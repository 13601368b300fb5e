-- A job with tags or a callback has an entry that outlasts the job's own text, until its retention ends.
-- The entry has subject, seq, submittedAt, bytes, and any tags (as JSON), group (see tags.lua) and callback.
-- @include prelude
local TRACKED = prefix .. 'subject-tracked'

local function tracked_of(id)
  local json = redis.call('HGET', TRACKED, id)
  return json and cjson.decode(json) or nil
end

local function save_tracked(id, job) redis.call('HSET', TRACKED, id, cjson.encode(job)) end
