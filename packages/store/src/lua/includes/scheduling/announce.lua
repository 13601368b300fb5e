-- Tells a worker of a job on the worker's own channel. The outbox makes up for a message that is missed.
-- @include prelude ledger pools describe

-- Redis drops a subscriber that falls far behind, so only a short job goes on the channel with its record.
local SHORT_JOB_BYTES = 4096

-- There while the worker's last heartbeat is recent, so that one which has frozen soon gets no more jobs to itself.
local function listening_key(worker) return prefix .. 'pool:listening:' .. worker end

-- False if nobody has heard it.
local function tell_worker(worker, what, id) return redis.call('PUBLISH', prefix .. 'worker:' .. worker, what .. ' ' .. id) > 0 end

local function with_record(id, described) return id .. ' ' .. cjson.encode(described) end

local late_jobs

-- A job that has been in the outbox for a while is waiting in BullMQ, or was given to a worker that has just frozen.
-- It must not be overtaken again and again.
local function has_late_job(worker)
  local LONGEST_OVERTAKEN_MS = 250
  -- The clock stands still during a run, so if none was late, none becomes so.
  if not late_jobs or late_jobs[1] then late_jobs = due_in(OUTBOX, now - LONGEST_OVERTAKEN_MS, 10) end
  for _, late in ipairs(late_jobs) do
    if may_take(worker, entry_of(late)) then return true end
  end
  return false
end

-- Gives a new job, with these fields in its record, to the worker whose slot it has. False if it must go through BullMQ.
local function hand_over(id, fields)
  local entry = entry_of(id)
  local worker = entry.worker
  if redis.call('EXISTS', listening_key(worker)) == 0 or has_late_job(worker) then return false end
  return tell_worker(worker, 'run', with_record(id, description(entry, 'waiting', entry.pool, false, fields)))
end
