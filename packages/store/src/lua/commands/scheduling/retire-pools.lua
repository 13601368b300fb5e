-- Forgets the pools that have been out of use for ten minutes, once their BullMQ queues have been deleted.
-- In:  the pools whose queues the caller has deleted
-- Out: the pools whose queues it should delete. If it does not, they come up again in a minute.
-- @include prelude pools fleet
local unused_by, CLAIMED_MS = now - 600000, 60000
for _, pool in ipairs(ARGV) do
  if (score_in(RETIRED, pool) or now) <= unused_by + CLAIMED_MS then redis.call('ZREM', RETIRED, pool) end
end
local unused = {}
for _, pool in ipairs(due_in(RETIRED, unused_by)) do
  if redis.call('HEXISTS', POOLS, pool) == 1 then redis.call('ZREM', RETIRED, pool)
  else
    redis.call('ZADD', RETIRED, unused_by + CLAIMED_MS, pool)
    table.insert(unused, pool)
  end
end
return unused
