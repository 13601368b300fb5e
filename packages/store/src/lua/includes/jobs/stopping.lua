-- Marks a job to be ended: by its worker if it is running, and by anyone if it is waiting.
-- @include prelude audit ledger subject-queues

-- Jobs that are stopped in bulk are due just after 0, so that sweeps end those that are stopped singly first.
local function stop_job(id, reason, payload, is_in_bulk)
  local version, state, stop = fields_of(id, 'v', 'state', 'stop')
  if is_newer(version) or stop or (state ~= 'waiting' and state ~= 'running') then return end

  if payload then audit(reason == 'closed' and 'session.close_requested' or 'job.cancel_requested', id, payload) end
  redis.call('HSET', job_key(id), 'stop', reason)
  if state == 'waiting' then
    redis.call('ZADD', DUE, is_in_bulk and 1 or 0, id)
    -- Or it would be given a slot, and a place in BullMQ ahead of other subjects' jobs.
    local entry = entry_of(id)
    if entry.pool then dequeue(id, entry.pool, entry.subject) end
  else
    redis.call('PUBLISH', prefix .. 'stop', id)
  end
end
