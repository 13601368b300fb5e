-- On a busy fleet, the slot of a job that ends goes straight to the next job, without being counted as free. That makes the
-- choice that `release` would make, with far fewer commands. The slots of all the jobs that end in one run are filled together.
-- @include prelude ledger pools describe subject-queues slots subject-bounds usage release announce

-- How many of the subject's turns in a row are sure to be of one job each.
local function plain_turns_of(subject)
  if (own_bounds(subject).weight or 1) ~= 1 or over_quota_until(subject) or field_in(MISSED, subject) then return 0 end
  local cap = subject_bound(subject, 'runningPerSubject')
  return cap == math.huge and cap or cap - redis.call('SCARD', active_key(subject))
end

-- Nil if one of them does not belong in this queue, which is for `take_turn` to deal with.
local function first_jobs(pool, subject, most)
  local ids = redis.call('ZRANGE', queue_key(pool, subject), '0', digits(most - 1))
  for _, id in ipairs(ids) do
    local entry = entry_of(id)
    if entry.isMissing or pool_of(entry) ~= pool or is_delayed(entry) then return nil end
  end
  return ids[1] and ids
end

-- If there are slots for several rounds of turns, each subject takes all of its turns at once. Returns how many jobs that releases.
local function take_rounds(pool, worker, slots)
  local subjects, shares, taken = redis.call('ZRANGE', subjects_key(pool), '0', digits(slots / 2)), {}, 0
  local rounds = math.floor(slots / #subjects)
  for _, subject in ipairs(subjects) do rounds = rounds > 1 and math.min(rounds, plain_turns_of(subject)) or 0 end
  for i, subject in ipairs(subjects) do
    shares[i] = rounds > 1 and first_jobs(pool, subject, rounds)
    if not shares[i] then return 0 end
  end
  -- They all get one time, since Redis is slow to compare fractions.
  local time = next_release_time()
  for i, ids in ipairs(shares) do
    remove_from_queue(pool, subjects[i], unpack(ids))
    set_turn(pool, subjects[i], digits(add_to_outbox(subjects[i], pool, ids, time)))
    assign(ids, worker)
    taken = taken + #ids
  end
  return taken
end

-- `pools` are the worker's that have jobs, by turn. Returns how many jobs it has released.
local function take_turns(pools, worker, slots)
  local taken = slots > 1 and not pools[2] and take_rounds(pools[1], worker, slots) or 0
  if taken > 0 then return taken end
  local subject = first_in(subjects_key(pools[1])) or ''
  local own = pools[2] and redis.call('ZINTER', '3', heads_key(subject), TURNS, pools_key(worker), 'WEIGHTS', '1', '0', '0')
  local id = take_turn(subject, pools[1], own or pools, function() return worker end)
  if id then assign({id}, worker) end
  return id and 1 or 0
end

local function pass_slots_on(worker, slots)
  local pools = pools_in(TURNS, worker)
  local room = pools[1] and score_in(FREE_SLOTS, worker) == 0 and room_in_namespace() or 0
  while room > 0 and pools[1] and not first_ready() do
    local taken = take_turns(pools, worker, math.min(slots, room))
    if taken == slots then return end
    slots, room, pools = slots - taken, taken > 0 and room - taken or 0, pools_in(TURNS, worker)
  end
  add_free_slots(worker, digits(slots))
  if pools[1] then mark_pools_ready(worker) end
end

-- The jobs that have ended, by the worker whose slots they had.
local ended_on = {}

local function pass_slot_on(id, worker)
  if worker then table.insert(table_in(ended_on, worker), id) end
end

-- The replies that may bring a next job, by the worker that wants it. The last reply of all brings the other released jobs.
local wanting, last_reply = {}, nil

-- `reply` is that of finish.lua, and is completed at the end of the run.
local function with_next_jobs(reply, worker)
  if worker then table.insert(table_in(wanting, worker), reply) end
  last_reply = reply
  return reply
end

at_end(function()
  for worker, ids in pairs(ended_on) do
    local slots = redis.call('SREM', assigned_key(worker), unpack(ids))
    if slots > 0 then pass_slots_on(worker, slots) end
  end
  -- If every call has failed, any job that has got a slot is delivered when the outbox is next repaired.
  if not last_reply then return end
  local released = release((next(wanting)))
  for worker in pairs(released[1] and wanting or {}) do
    if has_late_job(worker) then wanting[worker] = nil end
  end
  for _, job in ipairs(released) do
    local worker = entry_of(job[1]).worker
    local reply = wanting[worker] and table.remove(wanting[worker], 1)
    if reply then reply[3] = {job[1], describe_released(job[1], worker)} else table.insert(last_reply[2], job) end
  end
end)
