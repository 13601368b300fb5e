-- Releases jobs from their queues to the outbox, one for each free slot, within the caps on running jobs.
-- A released job is counted against one worker of its pool. If another one starts the job, the count moves there.
-- @include prelude ledger pools subject-queues subject-bounds usage
local FREE_SLOTS = prefix .. 'pool:free-slots'

-- The sessions, and the jobs in them, that are in the outbox or running. No cap on running jobs counts them.
local UNSLOTTED = prefix .. 'pool:unslotted'

-- A worker's jobs, and a subject's jobs, that are in the outbox or running.
local function assigned_key(worker) return prefix .. 'pool:assigned:' .. worker end
local function active_key(subject) return prefix .. 'active:' .. subject end

-- The pools that were full until this worker freed a slot, and are therefore full again once it has none.
local woken = nil

-- Calls `send` with each batch, and adds up its replies. Lua's unpack fails past about 8,000 values.
local function in_batches(values, send)
  local sum = 0
  for i = 1, #values, 1000 do sum = sum + send(unpack(values, i, math.min(i + 999, #values))) end
  return sum
end

local function mark_pools_ready(worker)
  local pools, members, was_full = redis.call('ZINTER', '2', TURNS, pools_key(worker), 'WEIGHTS', '1', '0', 'WITHSCORES'), {}, {}
  for i = 1, #pools, 2 do members[i], members[i + 1], was_full[#was_full + 1] = pools[i + 1], pools[i], pools[i] end
  local added = in_batches(members, function(...) return redis.call('ZADD', READY, ...) end)
  woken = added > 0 and added == #was_full and not woken and {[worker] = was_full} or {}
end

local function take_slot(id, entry, worker)
  entry.worker = worker
  save_entry(id, entry)
  redis.call('SADD', assigned_key(worker), id)
  local free = tonumber(redis.call('ZADD', FREE_SLOTS, 'XX', 'INCR', '-1', worker))
  if free == 0 and woken and woken[worker] then
    in_batches(woken[worker], function(...) return redis.call('ZREM', READY, ...) end)
  end
end

local function free_slot(id, worker)
  if not worker or redis.call('SREM', assigned_key(worker), id) == 0 then return end
  redis.call('ZADD', FREE_SLOTS, 'XX', 'INCR', '1', worker)
  mark_pools_ready(worker)
end

-- Frees the job's slot, and its place under its subject's cap.
local function deactivate(id, entry)
  free_slot(id, entry.worker)
  redis.call('SREM', active_key(entry.subject), id)
  resume_subject(entry.subject)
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

-- The pool's worker with the most free slots, unless `preferred` has one. A full pool is no longer ready.
local function free_worker(pool, preferred)
  if preferred and may_take(preferred, {pool = pool}) and (score_in(FREE_SLOTS, preferred) or 0) > 0 then return preferred end
  local workers = pool == ANY_WORKER and redis.call('ZRANGE', FREE_SLOTS, -1, -1) or cjson.decode(redis.call('HGET', POOLS, pool) or '[]')
  local best, most = nil, 0
  for i, free in ipairs(workers[1] and redis.call('ZMSCORE', FREE_SLOTS, unpack(workers)) or {}) do
    if (tonumber(free) or 0) > most then best, most = workers[i], tonumber(free) end
  end
  if not best then redis.call('ZREM', READY, pool) end
  return best
end

-- Without the place that is kept for it, a subject's first job could wait for ever while its later ones use up its cap.
local function is_capped(subject, id)
  local quota_resets_at = over_quota_until(subject)
  if quota_resets_at then
    redis.call('ZADD', QUOTA_WAITS, digits(quota_resets_at), subject)
    return true
  end
  local cap = subject_bound(subject, 'runningPerSubject')
  if cap == math.huge then return false end
  local missed, position, is_kept = set_in(MISSED, subject), tonumber(entry_of(id).position), false
  for _, other in pairs(missed) do is_kept = is_kept or tonumber(other) < position end
  if redis.call('SCARD', active_key(subject)) < cap - (is_kept and 1 or 0) then return false end
  if not is_kept then update_set(MISSED, subject, id, entry_of(id).position) end
  return true
end

local releases = 0

-- Releases the subject's first job that has a free slot, and returns its id. `worker` is a free one in `first_pool`.
local function take_turn(subject, first_pool, worker, preferred)
  local pools = redis.call('ZINTER', '2', heads_key(subject), READY, 'WEIGHTS', '1', '0')
  for i, pool in ipairs(pools) do
    local chosen = pool == first_pool and worker or free_worker(pool, preferred)
    local id = chosen and first_in(queue_key(pool, subject))
    if id and is_capped(subject, id) then return pause_subject(first_pool, subject) end
    if id then
      local entry = entry_of(id)
      dequeue(id, pool, subject)
      -- An earlier version, which does not know these queues, has ended the job.
      if entry.isMissing then return count_waiting(id, subject, -1) end
      if pool_of(entry) ~= pool or is_delayed(entry) then return enqueue(id, entry) end
      -- The turn counts in the subject's other ready pools too, so that using many pools gains it nothing.
      local turn = count('turn', 1)
      for j = i, keeps_turn(subject, heads_key(subject)) and 0 or #pools do
        if redis.call('ZADD', subjects_key(pools[j]), 'XX', 'CH', digits(turn), subject) == 1 then update_turn(pools[j]) end
      end
      -- The fraction keeps the order of jobs that are released together.
      releases = releases + 1
      redis.call('ZADD', OUTBOX, now + releases / 1000, id)
      redis.call('SADD', active_key(subject), id)
      take_slot(id, entry, chosen)
      return id
    end
  end
  leave_rotation(first_pool, subject)
end

-- Returns an {id, pool} for each job that the caller is to add to BullMQ. The next sweep goes on past MOST_STEPS.
local function release(preferred)
  local MOST_STEPS = 500
  local released, most = {}, bound('runningPerNamespace')
  if most < math.huge then most = most - redis.call('ZCARD', OUTBOX) - redis.call('ZCARD', LEASES) + redis.call('SCARD', UNSLOTTED) end
  for _ = 1, MOST_STEPS do
    local pool = #released < most and first_in(READY)
    if not pool then break end
    local worker = free_worker(pool, preferred)
    local id = worker and take_turn(first_in(subjects_key(pool)) or '', pool, worker, preferred)
    if id then released[#released + 1] = {id, entry_of(id).pool} end
  end
  woken = nil
  return released
end
