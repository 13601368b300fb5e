-- Cancels the unfinished jobs with a tag. None of them starts after the first call. Each call marks one page of them.
-- In:  subject, tag, and in the first call the payload of each job's audit event
-- Out: {how many are unfinished, the ids of this page, 1 if there may be more}
-- @include prelude tags
local key, payload = tag_key(ARGV[1], ARGV[2]), ARGV[3]
local unfinished = count_group(key, 0)
if payload and unfinished > 0 then
  local earlier = cjson.decode(redis.call('HGET', TAG_CANCELS, key) or '{"done":0}')
  redis.call('HSET', TAG_CANCELS, key, cjson.encode({upTo = counter('auditSeq'), done = earlier.done, payload = payload}))
end
local ids, has_more = continue_cancel(key)
return {unfinished, ids, has_more and 1 or 0}
