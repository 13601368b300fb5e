-- Gives a released callback to one sender.
-- In:  the job's id, an id for this attempt, lease in ms, and a secret for a subject that has none yet
-- Out: {subject, request, the attempt's number, the secrets to sign with}, or nil if it is not the caller's to send
-- @include prelude tracked callbacks
local id, sender, lease_ms, candidate = unpack(ARGV)
local job = score_in(CALLBACK_LEASES, id) and tracked_of(id)
if not job or (job.callback.sender or sender) ~= sender then return nil end
if not job.callback.sender then job.callback.attempts = job.callback.attempts + 1 end
job.callback.sender = sender
save_tracked(id, job)
redis.call('ZADD', CALLBACK_LEASES, digits(now + lease_ms), id)
local secrets = secrets_of(job.subject) or save_secrets(job.subject, {secret = candidate, isUnread = true})
return {job.subject, job.callback.request, job.callback.attempts,
  {secrets.secret, (secrets.previousUntil or 0) > now and secrets.previous or nil}}
