-- Marks a job to be ended: by its worker if it is running, and by anyone if it is waiting.
-- In:  id, 'cancelled', 'revoked', or 'closed' for a session, and unless it is revoked an audit payload
-- @include prelude audit
local id, reason, payload = unpack(ARGV)
local version, state, stop = fields_of(id, 'v', 'state', 'stop')
if is_newer(version) or stop or (state ~= 'waiting' and state ~= 'running') then return end

if payload then audit(reason == 'closed' and 'session.close_requested' or 'job.cancel_requested', id, payload) end
redis.call('HSET', job_key(id), 'stop', reason)
if state == 'waiting' then
  redis.call('ZADD', DUE, 0, id)
else
  redis.call('PUBLISH', prefix .. 'stop', id)
end
