-- The life of a tracked job's entry: from admission, through the job's end, to the end of its retention.
-- @include prelude budget tracked tags callbacks
local TRACKED_OPEN, TRACKED_UNTIL = prefix .. 'subject-tracked-open', prefix .. 'subject-tracked-until'

local function count_tracked(subject, bytes)
  count('trackedBytes', bytes)
  add_to(SUBJECT_RECORDS, subject, bytes)
end

local function begin_tracking(id, subject, seq, job)
  job.subject, job.seq, job.submittedAt = subject, tonumber(seq), now
  save_tracked(id, job)
  redis.call('HSET', TRACKED_OPEN, id, 1)
  index_tags(id, job)
  count_tracked(subject, job.bytes)
end

-- Adds any callbacks that may be sent now to `released`.
local function end_tracking(id, outcome, is_ok, released)
  local job = redis.call('HDEL', TRACKED_OPEN, id) == 1 and tracked_of(id)
  if not job then return released end
  job.group = is_ok and TAG_GROUPS.ok or TAG_GROUPS[outcome] or TAG_GROUPS.failed
  index_tags(id, job)
  redis.call('ZADD', TRACKED_UNTIL, digits(now + bound('retentionMs')), id)
  if not job.callback then
    save_tracked(id, job)
    return released
  end
  job.callback.state = 'pending'
  count('callbacksPending', 1)
  schedule_callback(id, job, now)
  return release_callbacks(job.subject, released)
end

local function forget_tracked(id)
  local job = tracked_of(id)
  if job and job.callback and job.callback.state == 'pending' then
    settle_callback(id, job, 'failed', "the job's retention ended before its callback was delivered")
    -- Left for a worker to release, since in a fleet with none, every callback would end up in BullMQ.
    follow_first(CALLBACK_SUBJECTS, job.subject, receivers_key(job.subject))
  end
  for _, key in ipairs(job and tag_keys(job) or {}) do redis.call('ZREM', key, id) end
  if job then count_tracked(job.subject, -job.bytes) end
  redis.call('HDEL', TRACKED, id)
  redis.call('ZREM', TRACKED_UNTIL, id)
end
