-- Releases the callbacks that are due, and again those whose sender has gone, or that none has claimed.
-- Out: {released callbacks, how many the namespace has ever had}
-- @include prelude tracked callbacks
local released = {}
for _, id in ipairs(due_in(CALLBACK_LEASES, now)) do
  local job = tracked_of(id)
  redis.call('ZREM', CALLBACK_LEASES, id)
  if job then
    schedule_callback(id, job, now)
    release_callbacks(job.subject, released)
  end
end
for _, subject in ipairs(due_in(CALLBACK_SUBJECTS, now)) do
  if #released < 1000 then release_callbacks(subject, released) end
end
return {released, counter('callbacksPending') + counter('callbacksDelivered') + counter('callbacksFailed')}
