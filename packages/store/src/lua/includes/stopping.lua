-- Marks a job to be ended: by its worker if it is running, and by anyone if it is waiting.
-- @include prelude audit
local function stop_job(id, reason, payload)
  local version, state, stop = fields_of(id, 'v', 'state', 'stop')
  if is_newer(version) or stop or (state ~= 'waiting' and state ~= 'running') then return end

  if payload then audit(reason == 'closed' and 'session.close_requested' or 'job.cancel_requested', id, payload) end
  redis.call('HSET', job_key(id), 'stop', reason)
  if state == 'waiting' then
    redis.call('ZADD', DUE, 0, id)
  else
    redis.call('PUBLISH', prefix .. 'stop', id)
  end
end
