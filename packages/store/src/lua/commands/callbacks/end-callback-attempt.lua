-- Records how an attempt to send a callback went.
-- In:  the job's id, the attempt's id, 'delivered', 'retrying' or 'failed', the problem or '', ms until a retry
-- Out: released callbacks
-- @include tracked callbacks
local id, sender, ending, problem, delay_ms = unpack(ARGV)
local job = tracked_of(id)
if not job or not job.callback or job.callback.sender ~= sender then return {} end
settle_callback(id, job, ending, problem ~= '' and problem or nil, delay_ms)
return release_callbacks(job.subject, {})
