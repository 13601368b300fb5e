-- Counts each worker's free slots. A released job is counted against one worker of its pool.
-- If another one starts the job, the count moves there.
-- @include prelude ledger pools subject-queues
local FREE_SLOTS = prefix .. 'pool:free-slots'

-- A worker's jobs that are in the outbox or running.
local assigned_key = keys_under('pool:assigned:')

-- The pools that were full until this worker freed a slot, and are therefore full again once it has none.
local woken = nil
local function forget_woken() woken = nil end

-- Lua's unpack fails past about 8,000 values.
local function in_batches(values, send)
  for i = 1, #values, 1000 do send(unpack(values, i, math.min(i + 999, #values))) end
end

-- The worker's pools that are in TURNS or in READY, by turn.
local function pools_in(key, worker, ...) return redis.call('ZINTER', '2', key, pools_key(worker), 'WEIGHTS', '1', '0', ...) end

local function mark_pools_ready(worker)
  local pools, was_ready, members, was_full = pools_in(TURNS, worker, 'WITHSCORES'), {}, {}, {}
  for _, pool in ipairs(pools[1] and first_ready() and pools_in(READY, worker) or {}) do was_ready[pool] = true end
  for i = 1, #pools, 2 do
    members[i], members[i + 1] = pools[i + 1], pools[i]
    if not was_ready[pools[i]] then was_full[#was_full + 1] = pools[i] end
  end
  in_batches(members, mark_ready)
  woken = not woken and {[worker] = was_full} or {}
end

-- Returns how many it has now, or nothing if the worker has gone.
local function add_free_slots(worker, change) return tonumber(redis.call('ZADD', FREE_SLOTS, 'XX', 'INCR', change, worker)) end

local function assign(ids, worker)
  for _, id in ipairs(ids) do
    local entry = entry_of(id)
    entry.worker = worker
    save_entry(id, entry)
  end
  redis.call('SADD', assigned_key(worker), unpack(ids))
end

local function take_slot(id, worker)
  assign({id}, worker)
  if add_free_slots(worker, '-1') == 0 and woken and woken[worker] then
    in_batches(woken[worker], function(...) return redis.call('ZREM', READY, ...) end)
  end
end

local function free_slot(id, worker)
  if not worker or redis.call('SREM', assigned_key(worker), id) == 0 then return end
  add_free_slots(worker, '1')
  mark_pools_ready(worker)
end

-- The pool's worker with the most free slots, unless `preferred` has one.
local function free_worker(pool, preferred)
  if preferred and may_take(preferred, {pool = pool}) and (score_in(FREE_SLOTS, preferred) or 0) > 0 then return preferred end
  if pool == ANY_WORKER then return redis.call('ZRANGE', FREE_SLOTS, '+inf', '(0', 'BYSCORE', 'REV', 'LIMIT', '0', '1')[1] end
  local workers, best, most = cjson.decode(redis.call('HGET', POOLS, pool) or '[]'), nil, 0
  for i, free in ipairs(workers[1] and redis.call('ZMSCORE', FREE_SLOTS, unpack(workers)) or {}) do
    if (tonumber(free) or 0) > most then best, most = workers[i], tonumber(free) end
  end
  return best
end
