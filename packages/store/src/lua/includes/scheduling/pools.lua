-- A job's pool is the set of workers that can run it. A pool is named after the needs that rule other workers out,
-- such as "gpu=a10, memory>=8192m", so jobs whose needs differ in ways that do not matter share one pool.
-- @include prelude workspaces
local ANY_WORKER = 'any'

-- What each worker offers, by its node. POOLS has the workers of each pool that has any.
local PROFILES, POOLS = prefix .. 'pool:profiles', prefix .. 'pools'
local POOL_CACHE, MOST_CACHED = prefix .. 'pool:cache', 10000

local pools_key = keys_under('pool:of-worker:')

-- The last is for each worker, and has only the pools that it has been found to be in.
local known_profiles, known_pools, known_memberships = nil, {}, {}

local function read_profiles()
  known_profiles = known_profiles or cjson.decode('[' .. table.concat(redis.call('HVALS', PROFILES), ',') .. ']')
  return known_profiles
end

local function forget_known_pools() known_profiles, known_pools, known_memberships = nil, {}, {} end

-- How many workers have this blob store, how many there are, and how many have another.
local function workers_with_store(store)
  local sharing, others = 0, 0
  for _, worker in ipairs(read_profiles()) do
    if worker.blobStore == store then sharing = sharing + 1 elseif worker.blobStore then others = others + 1 end
  end
  return sharing, #read_profiles(), others
end

local function is_within(path, directory)
  return directory == '/' or string.sub(path .. '/', 1, #directory + 1) == directory .. '/'
end

-- A mount also offers the paths below it.
local function offers(worker, field, wanted)
  for _, item in ipairs(worker[field]) do
    if item == wanted or (field == 'mounts' and is_within(wanted, item)) then return true end
  end
  return false
end

-- The mounts of these workers that a token with these grants would see. Of the mounts that contain a grant, the
-- deepest stands for it, so a tenant's own path never names a pool.
local function mounts_reached(grants, workers)
  local reached, mounts = {}, {}
  for _, grant in ipairs(grants or {}) do
    local deepest = ''
    for _, worker in ipairs(workers) do
      for _, mount in ipairs(worker.mounts) do
        if is_within(mount, grant) then reached[mount] = true end
        if is_within(grant, mount) and #mount > #deepest then deepest = mount end
      end
    end
    if deepest ~= '' then reached[deepest] = true end
  end
  for mount in pairs(reached) do mounts[#mounts + 1] = mount end
  table.sort(mounts)
  return mounts
end

local DEFAULT_IMAGE = '(default)'

local function image_state(worker, image) return (worker.images or {[DEFAULT_IMAGE] = 'ready'})[image] end

-- A worker that gets a job whose image is absent starts to pull it. One whose pull has failed says why.
local function best_image_state(workers, image)
  for _, state in ipairs({'ready', 'absent', 'pulling', 'failed'}) do
    for _, worker in ipairs(workers) do if image_state(worker, image) == state then return state end end
  end
end

-- Returns the pool's name and its workers' profiles. A job waits for its node, or else for its labels. If no worker
-- meets any other need, that need rules nobody out, and the worker that takes the job says why it cannot run.
local function find_pool(entry, node, placement)
  local needs, workers, name = cjson.decode(entry.needs or '{}'), read_profiles(), {}
  local function narrow(need, meets)
    local kept = {}
    for _, worker in ipairs(workers) do if meets(worker) then kept[#kept + 1] = worker end end
    if #kept < #workers or #kept == 0 then name[#name + 1] = need end
    workers = kept
  end
  local function narrow_to_all(field, wanted, word, is_required)
    local before, named = workers, #name
    for _, item in ipairs(wanted or {}) do narrow(word .. item, function(worker) return offers(worker, field, item) end) end
    if #workers == 0 and not is_required then workers, name = before, {unpack(name, 1, named)} end
  end

  if node then narrow('node ' .. node, function(worker) return worker.node == node end) end
  if placement ~= '' and #workers > 0 then narrow('an undrained node', function(worker) return not worker.isDraining end) end
  if placement == 'restore' then narrow_to_all('features', {'blob store'}, '', true) end
  narrow_to_all('labels', needs.labels, '', not node)
  narrow_to_all('features', needs.features, '')
  narrow_to_all('features', needs.preferred, '')
  local least = math.huge
  for _, worker in ipairs(workers) do
    if worker.memoryBytes >= (entry.memory or 0) then least = math.min(least, worker.memoryBytes) end
  end
  if least < math.huge then narrow('memory>=' .. least / 2 ^ 20 .. 'm', function(worker) return worker.memoryBytes >= least end) end
  narrow_to_all('mounts', mounts_reached(needs.grantsNamed, workers), 'mount ')
  narrow_to_all('mounts', mounts_reached(needs.grants, workers), 'mount ')
  local image = needs.image or DEFAULT_IMAGE
  local best = best_image_state(workers, image)
  if best then narrow(best .. ' image ' .. image, function(worker) return best ~= 'pulling' and image_state(worker, image) == best end) end
  return #name > 0 and table.concat(name, ', ') or ANY_WORKER, workers
end

-- The message has workers send a heartbeat, whose reply tells them which queues to read.
local function register_pool(pool, workers)
  local ids = {}
  for i, worker in ipairs(workers) do ids[i] = worker.id end
  if redis.call('HSETNX', POOLS, pool, cjson.encode(ids)) == 0 then return end
  for _, id in ipairs(ids) do redis.call('SADD', pools_key(id), pool) end
  redis.call('PUBLISH', prefix .. 'pools', '')
end

local function pool_of(entry)
  if entry.session then return entry.pool end
  local node = node_for(entry)
  -- Whether the job may put its workspace on the node that takes it.
  local placement = (node or not entry.workspace or entry.deletes) and '' or snapshot_for(entry) and 'restore' or 'new'
  local known, memory = table_in(table_in(known_pools, placement .. ':' .. (node or '')), entry.needs or ''), entry.memory or 0
  if known[memory] then return known[memory] end
  local digest = redis.sha1hex(cjson.encode({node or '', memory, entry.needs or '', placement}))
  known[memory] = redis.call('HGET', POOL_CACHE, digest)
  if known[memory] then return known[memory] end
  local pool, workers = find_pool(entry, node, placement)
  -- Such a pool's name is a job's own text, which is not kept here.
  if #workers == 0 then return pool end
  register_pool(pool, workers)
  if redis.call('HLEN', POOL_CACHE) >= MOST_CACHED then redis.call('UNLINK', POOL_CACHE) end
  redis.call('HSET', POOL_CACHE, digest, pool)
  return pool
end

local function may_take(worker, entry)
  if entry.session then return entry.host == worker end
  local pool, known = entry.pool or '', table_in(known_memberships, worker)
  known[pool] = known[pool] or redis.call('SISMEMBER', pools_key(worker), pool) == 1
  return known[pool]
end
