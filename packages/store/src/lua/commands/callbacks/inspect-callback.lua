-- In:  the job's id
-- Out: {subject, state, receiver, attempts, the latest problem or nil, when the next attempt is due or nil}, or nil
-- @include prelude tracked callbacks
local job = tracked_of(ARGV[1])
local callback = job and job.callback
if not callback then return nil end
return {job.subject, callback.state, callback.receiver, callback.attempts, callback.problem or false,
  score_in(callback_queue(job.subject, callback.receiver), ARGV[1]) or false}
