-- Records that a worker is there, with what it offers and how many slots it has.
-- In:  its status as JSON, its profile as JSON, the payload of its worker.joined event, ms until it counts as gone or 0 to leave,
--      and for how many ms jobs may be handed to it on its channel
-- Out: {released jobs, the worker's pools}
-- @include prelude audit workspaces pools release fleet announce
local status, profile, joined, present_ms = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local worker = cjson.decode(status)
local profile_id = worker.node or worker.id

local is_new = not score_in(PRESENCE, worker.id)
if is_new and present_ms > 0 then audit('worker.joined', nil, joined) end
if worker.node then redis.call('ZADD', NODES, now + present_ms, worker.node) end
redis.call('ZADD', PROFILE_TIMES, now + present_ms, profile_id)
if present_ms > 0 then
  redis.call('HSET', WORKERS, worker.id, status)
  redis.call('ZADD', PRESENCE, now + present_ms, worker.id)
  if is_new or redis.call('HGET', PROFILES, profile_id) ~= profile then
    reset_pools(function() redis.call('HSET', PROFILES, profile_id, profile) end)
  end
  set_slots(worker.id, worker.slots)
elseif not is_new then
  remove_worker(worker.id, 'worker.left')
end
if present_ms > 0 and tonumber(ARGV[5]) > 0 then redis.call('SET', listening_key(worker.id), 1, 'PX', ARGV[5])
else redis.call('DEL', listening_key(worker.id)) end
return {release(), redis.call('SMEMBERS', pools_key(worker.id))}
