-- Jobs wait in one queue for each subject and pool, in order of priority and then of arrival. Subjects take turns.
-- @include prelude ledger pools
local DEPTHS, WAITING, ARRIVALS = prefix .. 'pool:depths', prefix .. 'waiting', prefix .. 'arrivals'

-- Pools with jobs, by the turn of their first subject. READY leaves out those that are known to have no free slot.
local TURNS, READY = prefix .. 'pool:turns', prefix .. 'pool:ready'

-- For each subject that has reached its cap, the pools where it has left the rotation.
-- MISSED has the positions of its jobs that have missed a turn. While there are any, one place is kept from later jobs.
local CAPPED, MISSED = prefix .. 'pool:capped', prefix .. 'pool:missed'

local function set_in(key, subject) return json_in(key, subject) or {} end

-- Adds a member, or with no value removes it. False if that changes nothing.
local function update_set(key, subject, member, value)
  local set = set_in(key, subject)
  if set[member] == value then return false end
  set[member] = value
  save_json(key, subject, next(set) and set)
  return true
end

local known_keys = {}
local function keys_of(pool)
  if not known_keys[pool] then
    local digest = redis.sha1hex(pool)
    known_keys[pool] = {queue = keys_under('pool:queue:' .. digest .. ':'), subjects = prefix .. 'pool:subjects:' .. digest}
  end
  return known_keys[pool]
end

local function queue_key(pool, subject) return keys_of(pool).queue(subject) end
-- A pool's subjects, by turn.
local function subjects_key(pool) return keys_of(pool).subjects end
-- A subject's pools, by the position of its first job in each.
local heads_key = keys_under('pool:heads:')

local function first_in(key) return redis.call('ZRANGE', key, '0', '0')[1] end
local function least_score_in(key) return redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] end

-- READY is usually empty, which is worth remembering. So only `mark_ready` may add to it.
local is_none_ready = false

local function first_ready()
  local pool = not is_none_ready and first_in(READY)
  is_none_ready = not pool
  return pool
end

local function mark_ready(...)
  is_none_ready = false
  redis.call('ZADD', READY, ...)
end

-- Returns the pool's turn.
local function update_turn(pool)
  local turn = least_score_in(subjects_key(pool))
  if turn then redis.call('ZADD', TURNS, turn, pool) else redis.call('ZREM', TURNS, pool) end
  if is_none_ready then return turn end
  if turn then redis.call('ZADD', READY, 'XX', turn, pool) else redis.call('ZREM', READY, pool) end
  return turn
end

-- A subject that had no turn goes ahead of the one that has just had its own.
local function join_rotation(pool, subject)
  if redis.call('ZADD', subjects_key(pool), 'NX', counter('turn') - 0.5, subject) == 1 then mark_ready(update_turn(pool), pool) end
end

local function leave_rotation(pool, subject)
  redis.call('ZREM', subjects_key(pool), subject)
  update_turn(pool)
end

local function pause_subject(pool, subject)
  update_set(CAPPED, subject, pool, true)
  leave_rotation(pool, subject)
end

local function resume_subject(subject)
  local pools = json_in(CAPPED, subject)
  if not pools then return end
  save_json(CAPPED, subject)
  for pool in pairs(pools) do
    if score_in(heads_key(subject), pool) then join_rotation(pool, subject) end
  end
end

local function resume_all_subjects()
  delete_hash(MISSED)
  for _, subject in ipairs(redis.call('HKEYS', CAPPED)) do resume_subject(subject) end
end

local function is_delayed(entry) return (entry.notBefore or 0) > now end

-- A job with none of its subject's ahead of it is first offered to `skip_queue`, if that is given.
local function enqueue(id, entry, skip_queue)
  if is_delayed(entry) then
    entry.pool, entry.worker = nil, nil
    save_entry(id, entry)
    redis.call('ZADD', BACKOFF, digits(entry.notBefore), id)
    return
  end
  entry.pool, entry.worker = pool_of(entry), nil
  save_entry(id, entry)
  local heads = heads_key(entry.subject)
  local head = score_in(heads, entry.pool)
  if not head and skip_queue and skip_queue(id, entry) then return end
  if redis.call('ZADD', queue_key(entry.pool, entry.subject), entry.position, id) == 1 then add_to(DEPTHS, entry.pool, 1) end
  -- Its subject is then in the rotation already, or waits to be resumed.
  if head and head < tonumber(entry.position) then return end
  redis.call('ZADD', heads, entry.position, entry.pool)
  join_rotation(entry.pool, entry.subject)
end

-- Takes these jobs out of a queue. False if none was in it.
local function remove_from_queue(pool, subject, ...)
  local queue = queue_key(pool, subject)
  local removed = redis.call('ZREM', queue, ...)
  if removed == 0 then return false end
  add_to(DEPTHS, pool, -removed)
  local position = least_score_in(queue)
  if position then
    redis.call('ZADD', heads_key(subject), position, pool)
  else
    redis.call('ZREM', heads_key(subject), pool)
    leave_rotation(pool, subject)
  end
  return true
end

-- False if the job was not in that queue.
local function dequeue(id, pool, subject)
  if not remove_from_queue(pool, subject, id) then return false end
  if field_in(MISSED, subject) and update_set(MISSED, subject, id) then resume_subject(subject) end
  return true
end

-- A job counts as waiting until it starts, wherever it is. `change` is 1 or -1. A delay is no part of the wait.
local function count_waiting(id, subject, change, since)
  local changed = change > 0 and redis.call('ZADD', ARRIVALS, since and digits(since) or NOW, id) or redis.call('ZREM', ARRIVALS, id)
  if changed == 0 then return end
  count('waiting', change)
  add_to(WAITING, subject, change)
end
