-- A worker's regular visit: it says what it can take, and learns what has not reached anyone.
-- In:  worker, its description as JSON, ms until it counts as gone (0 to leave), the most ids that it could pick up
-- Out: {ids to hand to BullMQ, ids to pick up without BullMQ}
local worker, description, present_ms, wanted = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local WORKERS, PRESENCE = prefix .. 'workers', prefix .. 'presence'
local UNDELIVERED_AFTER_MS, REDELIVER_EVERY_MS, SILENCE_MS, RESTART_MS = 2000, 1000, 3000, 60000

local function audit_worker(kind, name)
  audit(kind, nil, '{"worker":' .. string.gsub(cjson.encode(name), '\\/', '/') .. '}')
end
local function remove(kind, name)
  audit_worker(kind, name)
  redis.call('HDEL', WORKERS, name)
  redis.call('ZREM', PRESENCE, name)
end

if present_ms > 0 then
  if not score_in(PRESENCE, worker) then audit_worker('worker.joined', worker) end
  redis.call('HSET', WORKERS, worker, description)
  redis.call('ZADD', PRESENCE, now + present_ms, worker)
elseif score_in(PRESENCE, worker) then
  remove('worker.left', worker)
end

-- If all were silent, it may be Redis that was away. The others get time to come back.
if now - counter('tendedAt') > SILENCE_MS then redis.call('HSET', STATE, 'tendedSince', digits(now)) end
if present_ms > 0 and now - counter('tendedSince') > present_ms then
  for _, gone in ipairs(redis.call('ZRANGE', PRESENCE, '-inf', now, 'BYSCORE')) do remove('worker.lost', gone) end
end

local statuses, slots, largest_budget = {}, 0, 0
for _, present in ipairs(redis.call('ZRANGE', PRESENCE, now, '+inf', 'BYSCORE')) do
  local status = cjson.decode(redis.call('HGET', WORKERS, present) or '{}')
  table.insert(statuses, status)
  slots, largest_budget = slots + (status.slots or 0), math.max(largest_budget, status.memoryBytes or 0)
end
redis.call('HSET', STATE, 'slots', slots, 'tendedAt', digits(now))
-- The largest worker may only be restarting, so its budget is remembered for a while.
if largest_budget >= counter('largestBudget') or now - counter('largestBudgetAt') > RESTART_MS then
  redis.call('HSET', STATE, 'largestBudget', digits(largest_budget), 'largestBudgetAt', digits(now))
end
note_tiers(statuses, counter('largestBudget'))

-- What the fleet can no longer run soon goes back, or it would stand in front of every newcomer.
local function take_back(id)
  local entry = entry_of(id)
  redis.call('ZREM', OUTBOX, id)
  deactivate(id, entry.subject)
  join_lane(id, entry)
end
local tiers = read_tiers()
for _, id in ipairs((tiers or room() < 0) and redis.call('ZRANGE', OUTBOX, 0, -1, 'REV') or {}) do
  if room() < 0 or (tiers and is_crowded_out(id, tiers)) then take_back(id) end
end

-- Whoever released or fetched these may have died. Telling BullMQ twice is harmless.
local function undelivered(most)
  return redis.call('ZRANGE', OUTBOX, '-inf', now - UNDELIVERED_AFTER_MS, 'BYSCORE', 'LIMIT', 0, most)
end
local to_deliver = {}
if math.abs(now - counter('redeliveredAt')) >= REDELIVER_EVERY_MS then
  to_deliver = undelivered(-1)
  redis.call('HSET', STATE, 'redeliveredAt', digits(now))
end
for _, id in ipairs(release()) do table.insert(to_deliver, id) end
return {to_deliver, undelivered(wanted)}
