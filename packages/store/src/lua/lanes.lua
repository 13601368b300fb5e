-- A waiting job is in its subject's lane, in the outbox, or in backoff. The caps are kept where it leaves its lane.
local LANES, PARKED, WAITING = prefix .. 'lanes', prefix .. 'parked', prefix .. 'waiting'

local function lane_of(subject) return 'subject:' .. subject end
local function subject_of(lane) return string.sub(lane, #lane_of('') + 1) end
local function lane_key(lane) return prefix .. 'lane:' .. lane end

-- The subject's jobs that are in the outbox or running.
local function active_key(subject) return prefix .. 'active:' .. subject end

-- How many more may be released. Negative if the fleet has shrunk.
local function room()
  return math.min(with_margin(counter('slots')), bound('runningPerNamespace'))
    - redis.call('ZCARD', OUTBOX) - redis.call('ZCARD', LEASES)
end

-- A lane that had no turn goes ahead of the one that has just had its own.
local function give_turn(lane) redis.call('ZADD', LANES, 'NX', counter('turn') - 0.5, lane) end

-- Moves jobs to the outbox, one lane after another. Returns their ids, which the caller hands to BullMQ.
local function release()
  local released, wanted, cap = {}, room(), bound('runningPerSubject')
  local tiers, passed_over = wanted > 0 and read_tiers(), {}
  while #released < wanted do
    local lane, its_turn = unpack(redis.call('ZPOPMIN', LANES))
    if not lane then break end
    local active = active_key(subject_of(lane))
    if redis.call('SCARD', active) >= cap then
      redis.call('SADD', PARKED, lane)
    elseif tiers and is_crowded_out(redis.call('ZRANGE', lane_key(lane), 0, 0)[1] or '', tiers) then
      passed_over[lane] = its_turn
    else
      local id = redis.call('ZPOPMIN', lane_key(lane))[1]
      if id then
        -- The fraction keeps the order of those released together.
        redis.call('ZADD', OUTBOX, now + #released / 1000, id)
        redis.call('SADD', active, id)
        table.insert(released, id)
      end
      local turn = redis.call('HINCRBY', STATE, 'turn', 1)
      if redis.call('EXISTS', lane_key(lane)) == 1 then redis.call('ZADD', LANES, turn, lane) end
    end
  end
  for lane, its_turn in pairs(passed_over) do redis.call('ZADD', LANES, its_turn, lane) end
  return released
end

local function join_lane(id, entry)
  local lane = lane_of(entry.subject)
  redis.call('ZADD', lane_key(lane), entry.position, id)
  give_turn(lane)
end

-- Frees the job's place under its subject's cap.
local function deactivate(id, subject)
  redis.call('SREM', active_key(subject), id)
  if redis.call('SREM', PARKED, lane_of(subject)) == 1 then give_turn(lane_of(subject)) end
end

local function count_waiting(subject, change)
  redis.call('HINCRBY', STATE, 'waiting', change)
  if redis.call('HINCRBY', WAITING, subject, change) <= 0 then redis.call('HDEL', WAITING, subject) end
end

local function stop_waiting(id, subject)
  redis.call('ZREM', DUE, id)
  for _, place in ipairs({OUTBOX, lane_key(lane_of(subject)), BACKOFF}) do
    if redis.call('ZREM', place, id) == 1 then return count_waiting(subject, -1) end
  end
end
