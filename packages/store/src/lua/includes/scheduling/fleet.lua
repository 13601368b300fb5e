-- Keeps the pools right as workers come, go and change.
-- @include prelude audit ledger pools subject-queues slots release
local WORKERS, PRESENCE = prefix .. 'workers', prefix .. 'presence'

-- Each profile, by when its worker counts as gone; and pools that may be out of use, by since when.
local PROFILE_TIMES, RETIRED = prefix .. 'pool:profile-times', prefix .. 'pool:retired'

local function requeue_if_misplaced(id)
  local entry = entry_of(id)
  if not entry.isMissing and pool_of(entry) ~= entry.pool then requeue(id) end
end

-- Moves one page of queued jobs to the pools that they belong in now. True if there are more pages.
local function regroup()
  local cursor = state_of('regroupCursor') or ''
  if cursor == '' then return false end
  local next_cursor, page = unpack(redis.call('HSCAN', LEDGER, cursor, 'COUNT', 250))
  for i = 1, #page, 2 do
    local id, entry = page[i], entry_of(page[i])
    local is_misplaced = entry.pool and not entry.worker and pool_of(entry) ~= entry.pool
    if is_misplaced and dequeue(id, entry.pool, entry.subject) then enqueue(id, entry) end
  end
  return set_state('regroupCursor', next_cursor == '0' and '' or next_cursor) ~= ''
end

-- Forgets all pools, and calls `change_profiles` if it is given. The pools are then worked out again:
-- at once for the jobs in the outbox, and page by page for the others.
local function reset_pools(change_profiles)
  for _, profile in ipairs(read_profiles()) do redis.call('DEL', pools_key(profile.id)) end
  for _, pool in ipairs(redis.call('HKEYS', POOLS)) do redis.call('ZADD', RETIRED, NOW, pool) end
  redis.call('UNLINK', POOLS, POOL_CACHE)
  if change_profiles then change_profiles() end
  forget_known_pools()
  set_state('poolsResetAt', now)
  pool_of({})
  resume_all_subjects()
  for _, id in ipairs(redis.call('ZRANGE', OUTBOX, 0, -1)) do requeue_if_misplaced(id) end
  set_state('regroupCursor', '0')
  regroup()
end

-- In the order of their release. Jobs that were released together are in order of priority, and then of arrival.
local function unstarted_jobs_of(worker)
  local ids, times = redis.call('ZINTER', 2, OUTBOX, assigned_key(worker)), {}
  for _, id in ipairs(ids) do times[id] = score_in(OUTBOX, id) end
  table.sort(ids, function(one, other)
    if times[one] ~= times[other] then return times[one] < times[other] end
    return tonumber(entry_of(one).position) < tonumber(entry_of(other).position)
  end)
  return ids
end

-- If the worker now has fewer slots, the jobs that were last released for it go back to their queues.
local function set_slots(worker, slots)
  local free = slots - redis.call('SCARD', assigned_key(worker))
  redis.call('ZADD', FREE_SLOTS, free, worker)
  if free >= 0 then return mark_pools_ready(worker) end
  local unstarted = unstarted_jobs_of(worker)
  for i = #unstarted, math.max(#unstarted + free + 1, 1), -1 do requeue(unstarted[i]) end
end

local function remove_worker(worker, audit_kind)
  audit(audit_kind, nil, '{"worker":' .. json_string(worker) .. '}')
  redis.call('HDEL', WORKERS, worker)
  redis.call('ZREM', PRESENCE, worker)
  set_slots(worker, 0)
  redis.call('ZREM', FREE_SLOTS, worker)
  redis.call('DEL', assigned_key(worker))
  -- Any worker may now delete a workspace that this one held.
  reset_pools()
end
