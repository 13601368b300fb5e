-- Releases the jobs that no other script has: those whose delay or backoff has ended, whose subject has a new CPU quota,
-- or whose pool has changed.
-- Out: {released jobs, 1 if there are more such jobs}
-- @include prelude ledger subject-queues release fleet usage
local AT_ONCE = 200
local due = due_in(BACKOFF, now, AT_ONCE)
for _, id in ipairs(due) do
  redis.call('ZREM', BACKOFF, id)
  enqueue(id, entry_of(id))
end
for _, subject in ipairs(due_in(QUOTA_WAITS, now)) do
  redis.call('ZREM', QUOTA_WAITS, subject)
  resume_subject(subject)
end
local has_more = regroup() or #due == AT_ONCE
return {release(), has_more and 1 or 0}
