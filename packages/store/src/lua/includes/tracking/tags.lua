-- Each tag of a subject has a sorted set of its jobs. A score is the job's group and then its seq, so that a group can be
-- counted or listed without reading the others. Group 0 has the unfinished jobs, and TAG_GROUPS names the rest.
-- @include prelude tracked stopping
local GROUP_SPAN = 2 ^ 48

-- The cancels that have not yet marked all their jobs, by the tag's key. start.lua obeys one from the moment it is here.
local TAG_CANCELS = prefix .. 'subject-tag-cancels'

local function tag_key(subject, tag) return prefix .. 'subject-tag:' .. redis.sha1hex(tag) .. ':' .. subject end

local function tag_keys(job)
  local keys = {}
  for name, value in pairs(cjson.decode(job.tags or '{}')) do keys[#keys + 1] = tag_key(job.subject, name .. ':' .. value) end
  return keys
end

local function index_tags(id, job)
  for _, key in ipairs(tag_keys(job)) do redis.call('ZADD', key, digits((job.group or 0) * GROUP_SPAN + job.seq), id) end
end

local function count_group(key, group)
  return redis.call('ZCOUNT', key, digits(group * GROUP_SPAN), digits((group + 1) * GROUP_SPAN - 1))
end

-- The ids and scores of the tag's running jobs, oldest first.
local function running_with(key) return redis.call('ZINTER', 2, key, LEASES, 'WEIGHTS', 1, 0, 'WITHSCORES') end

-- True if a cancel that is under way covers the job, which is then marked.
local function cancel_if_covered(id)
  local job = redis.call('EXISTS', TAG_CANCELS) == 1 and tracked_of(id)
  for _, key in ipairs(job and tag_keys(job) or {}) do
    local request = cjson.decode(redis.call('HGET', TAG_CANCELS, key) or '{"upTo":0}')
    if job.seq <= request.upTo then
      stop_job(id, 'cancelled', request.payload)
      return true
    end
  end
  return false
end

-- Marks one page of a cancel's jobs. Returns their ids, and whether there may be more.
local function continue_cancel(key)
  local PAGE = 200
  local json = redis.call('HGET', TAG_CANCELS, key)
  if not json then return {}, false end
  local request = cjson.decode(json)
  local ids = redis.call('ZRANGE', key, digits(request.done + 1), digits(request.upTo), 'BYSCORE', 'LIMIT', 0, PAGE)
  for _, id in ipairs(ids) do stop_job(id, 'cancelled', request.payload, true) end
  if #ids < PAGE then
    redis.call('HDEL', TAG_CANCELS, key)
    return ids, false
  end
  request.done = score_in(key, ids[#ids])
  redis.call('HSET', TAG_CANCELS, key, cjson.encode(request))
  return ids, true
end
