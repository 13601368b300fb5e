-- Releases jobs from their queues to the outbox, one for each free slot, within the caps on running jobs.
-- @include prelude ledger pools subject-queues slots subject-bounds usage

-- The sessions, and the jobs in them, that are in the outbox or running. No cap on running jobs counts them.
local UNSLOTTED = prefix .. 'pool:unslotted'

-- A subject's jobs that are in the outbox or running.
local active_key = keys_under('active:')

-- Frees the job's place under its subject's cap.
local function free_place(id, subject)
  redis.call('SREM', active_key(subject), id)
  resume_subject(subject)
end

local function deactivate(id, entry)
  free_slot(id, entry.worker)
  free_place(id, entry.subject)
end

local function requeue(id)
  redis.call('ZREM', OUTBOX, id)
  deactivate(id, entry_of(id))
  enqueue(id, entry_of(id))
end

-- For a waiting job whose pool may have changed.
local function reroute(id)
  local entry = entry_of(id)
  if score_in(OUTBOX, id) then return requeue(id) end
  if entry.pool and dequeue(id, entry.pool, entry.subject) then enqueue(id, entry) end
end

-- Without the place that is kept for it, a subject's first job could wait for ever while its later ones use up its cap.
local function is_capped(id, subject, position)
  local quota_resets_at = over_quota_until(subject)
  if quota_resets_at then
    redis.call('ZADD', QUOTA_WAITS, digits(quota_resets_at), subject)
    return true
  end
  local cap = subject_bound(subject, 'runningPerSubject')
  if cap == math.huge then return false end
  local is_kept = false
  for _, other in pairs(set_in(MISSED, subject)) do is_kept = is_kept or tonumber(other) < tonumber(position) end
  if redis.call('SCARD', active_key(subject)) < cap - (is_kept and 1 or 0) then return false end
  if not is_kept then update_set(MISSED, subject, id, position) end
  return true
end

local function room_in_namespace()
  local cap = bound('runningPerNamespace')
  if cap == math.huge then return cap end
  return cap - redis.call('ZCARD', OUTBOX) - redis.call('ZCARD', LEASES) + redis.call('SCARD', UNSLOTTED)
end

-- What the next call of `release` returns.
local unreported = {}

-- As a fraction of a millisecond, this keeps the order of releases within a run.
local releases = 0

local function next_release_time()
  releases = releases + 1
  return releases == 1 and NOW or now + (releases - 1) / 1000
end

-- Returns the turn that the subject has reached.
local function add_to_outbox(subject, pool, ids, time)
  local members = {}
  for i, id in ipairs(ids) do members[2 * i - 1], members[2 * i], unreported[#unreported + 1] = time, id, {id, pool} end
  redis.call('ZADD', OUTBOX, unpack(members))
  redis.call('SADD', active_key(subject), unpack(ids))
  return count('turn', #ids)
end

-- Returns the turn that the job has taken, unless its subject keeps that for another job.
local function release_job(id, entry)
  local turn = add_to_outbox(entry.subject, entry.pool, {id}, next_release_time())
  return not keeps_turn(entry.subject, heads_key(entry.subject)) and digits(turn)
end

local function set_turn(pool, subject, turn)
  if redis.call('ZADD', subjects_key(pool), 'XX', 'CH', turn, subject) == 1 then update_turn(pool) end
end

-- Gives the subject its turn in `turn_pool`. That releases its first job in those of `pools` where `worker_in` finds
-- a free slot. Returns the job and that worker.
local function take_turn(subject, turn_pool, pools, worker_in)
  for i, pool in ipairs(pools) do
    local worker = worker_in(pool)
    local id = worker and first_in(queue_key(pool, subject))
    if id then
      local entry = entry_of(id)
      if is_capped(id, subject, entry.position) then return pause_subject(turn_pool, subject) end
      dequeue(id, pool, subject)
      -- An earlier version, which does not know these queues, has ended the job.
      if entry.isMissing then return count_waiting(id, subject, -1) end
      if pool_of(entry) ~= pool or is_delayed(entry) then return enqueue(id, entry) end
      local turn = release_job(id, entry)
      -- The turn counts in the subject's other ready pools too, so that using many pools gains it nothing.
      for j = i, turn and #pools or 0 do set_turn(pools[j], subject, turn) end
      return id, worker
    end
  end
  leave_rotation(turn_pool, subject)
end

-- A full pool is no longer ready.
local function ready_worker(pool, preferred)
  local worker = free_worker(pool, preferred)
  if not worker then redis.call('ZREM', READY, pool) end
  return worker
end

-- False if the pool had no free slot, or its turn released no job.
local function serve_pool(pool, preferred)
  local worker = ready_worker(pool, preferred)
  if not worker then return false end
  local subject = first_in(subjects_key(pool)) or ''
  local pools = redis.call('ZINTER', '2', heads_key(subject), READY, 'WEIGHTS', '1', '0')
  local id, chosen = take_turn(subject, pool, pools, function(each) return each == pool and worker or ready_worker(each, preferred) end)
  if id then take_slot(id, chosen) end
  return id ~= nil
end

-- Returns an {id, pool} for each job that the caller is to add to BullMQ. The next sweep goes on past MOST_STEPS.
local function release(preferred)
  local MOST_STEPS = 500
  local room = first_ready() and room_in_namespace() or 0
  for _ = 1, MOST_STEPS do
    local pool = room > 0 and first_ready()
    if not pool then break end
    if serve_pool(pool, preferred) then room = room - 1 end
  end
  forget_woken()
  local released = unreported
  unreported = {}
  return released
end

-- For `enqueue`, on a fleet with slots to spare: the job need not pass through its queue. False if it has to.
-- This makes the choice that `release` would make, with far fewer commands. A call of `release` must follow.
local function release_at_once(id, entry)
  local is_alone = not first_ready() and not score_in(TURNS, entry.pool)
  local worker = is_alone and room_in_namespace() > 0 and free_worker(entry.pool)
  if not worker or is_capped(id, entry.subject, entry.position) then return false end
  release_job(id, entry)
  take_slot(id, worker)
  return true
end
