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

local known_digests = {}
local function digest_of(pool)
  known_digests[pool] = known_digests[pool] or redis.sha1hex(pool)
  return known_digests[pool]
end

local function queue_key(pool, subject) return prefix .. 'pool:queue:' .. digest_of(pool) .. ':' .. subject end
-- A pool's subjects, by turn.
local function subjects_key(pool) return prefix .. 'pool:subjects:' .. digest_of(pool) end
-- A subject's pools, by the position of its first job in each.
local function heads_key(subject) return prefix .. 'pool:heads:' .. subject end

local function first_in(key) return unpack(redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')) end

local function update_turn(pool)
  local _, turn = first_in(subjects_key(pool))
  for _, key in ipairs({TURNS, READY}) do
    if turn then redis.call('ZADD', key, turn, pool) else redis.call('ZREM', key, pool) end
  end
end

-- A subject that had no turn goes ahead of the one that has just had its own.
local function join_rotation(pool, subject)
  if redis.call('ZADD', subjects_key(pool), 'NX', counter('turn') - 0.5, subject) == 1 then update_turn(pool) end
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
  local pools = set_in(CAPPED, subject)
  if next(pools) then save_json(CAPPED, subject) end
  for pool in pairs(pools) do
    if score_in(heads_key(subject), pool) then join_rotation(pool, subject) end
  end
end

local function resume_all_subjects()
  delete_hash(MISSED)
  for _, subject in ipairs(redis.call('HKEYS', CAPPED)) do resume_subject(subject) end
end

local function is_delayed(entry) return (entry.notBefore or 0) > now end

local function enqueue(id, entry)
  if is_delayed(entry) then
    entry.pool, entry.worker = nil, nil
    save_entry(id, entry)
    return redis.call('ZADD', BACKOFF, digits(entry.notBefore), id)
  end
  entry.pool, entry.worker = pool_of(entry), nil
  save_entry(id, entry)
  if redis.call('ZADD', queue_key(entry.pool, entry.subject), entry.position, id) == 1 then add_to(DEPTHS, entry.pool, 1) end
  redis.call('ZADD', heads_key(entry.subject), 'LT', entry.position, entry.pool)
  join_rotation(entry.pool, entry.subject)
end

-- False if the job was not in that queue.
local function dequeue(id, pool, subject)
  if redis.call('ZREM', queue_key(pool, subject), id) == 0 then return false end
  add_to(DEPTHS, pool, -1)
  local _, position = first_in(queue_key(pool, subject))
  if position then
    redis.call('ZADD', heads_key(subject), position, pool)
  else
    redis.call('ZREM', heads_key(subject), pool)
    leave_rotation(pool, subject)
  end
  if update_set(MISSED, subject, id) then resume_subject(subject) end
  return true
end

-- A job counts as waiting until it starts, wherever it is. `change` is 1 or -1. A delay is no part of the wait.
local function count_waiting(id, subject, change, since)
  local changed = change > 0 and redis.call('ZADD', ARRIVALS, since and digits(since) or NOW, id) or redis.call('ZREM', ARRIVALS, id)
  if changed == 0 then return end
  count('waiting', change)
  add_to(WAITING, subject, change)
end
