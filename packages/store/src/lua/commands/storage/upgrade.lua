-- Brings what the version before pools has stored up to date, a little at a time. That version may still be running.
-- @include prelude ledger pools workspaces subject-queues budget retention

-- It listed results as "SEQ MS BYTES", with an id if they had files, and knew neither their subjects nor their metadata.
local function index_earlier_results()
  local MOST_BYTES_READ = 8 * 2 ^ 20
  local ID_AND_METADATA = '"id":"([%w_-]+)","metadata":({.*}),"ok":%a+,"outcome":"[%a_]+","provenance":{'
  local bytes_read = 0
  for _ = 1, MOST_AT_ONCE do
    local listed = bytes_read < MOST_BYTES_READ and redis.call('LPOP', prefix .. 'result-sizes')
    local seq, ms, bytes, listed_id = string.match(listed or '', '^(%d+) (%d+) (%d+) ?(%S*)$')
    if not seq then return end
    local stored = redis.call('XRANGE', RESULTS, seq .. '-0', seq .. '-0')[1]
    local fields = to_hash(stored and stored[2] or {})
    local id, metadata = string.match(fields.result or '', ID_AND_METADATA)
    bytes_read = bytes_read + #(fields.result or '')
    -- Taken off its count, so that it finds no reason to trim the stream.
    count('resultBytes', -bytes)
    metadata = metadata ~= '{}' and metadata or ''
    index_result({seq = tonumber(seq), at = tonumber(ms), subject = fields.subject or '', id = id or listed_id,
      bytes = bytes + #metadata, metadata = metadata})
  end
end

-- Moves up to `most` jobs from one of its queues to their pools, and returns how many.
local function move_jobs(key, most)
  local popped = redis.call('ZPOPMIN', key, most)
  for i = 1, #popped, 2 do
    local entry = entry_of(popped[i])
    if not entry.isMissing then enqueue(popped[i], entry) end
  end
  return #popped / 2
end

-- It kept a queue for each subject, listed in 'lanes' or 'parked', and one for each node that was full.
local function move_earlier_queues()
  local left = MOST_AT_ONCE / 2
  while left > 0 do
    local lane = redis.call('ZPOPMIN', prefix .. 'lanes')[1] or redis.call('SPOP', prefix .. 'parked')
    if not lane then break end
    left = left - math.max(move_jobs(prefix .. 'lane:' .. lane, left), 1)
    if left <= 0 then redis.call('ZADD', prefix .. 'lanes', counter('turn'), lane) end
  end
  -- Every node, since it takes one that a newer worker holds for full.
  for _, node in ipairs(redis.call('ZRANGE', NODES, 0, -1)) do
    move_jobs(prefix .. 'node:stalled:' .. node, counter('waiting'))
    redis.call('DEL', prefix .. 'node:routed:' .. node)
  end
  -- With no slots to count on, its producers leave their jobs in those queues.
  redis.call('DEL', prefix .. 'node-slots', prefix .. 'routed', prefix .. 'spare', prefix .. 'behind')
  if counter('slots') ~= 0 then set_state('slots', 0) end
end

-- When it ends a waiting job, it takes the job out of the ledger but not out of its pool. This checks one page.
local function forget_ended_jobs()
  local from = counter('endedCursor')
  local page = redis.call('ZRANGE', ARRIVALS, from, from + MOST_AT_ONCE - 1)
  set_state('endedCursor', #page < MOST_AT_ONCE and 0 or from + #page)
  for _, id in ipairs(page) do
    local entry = entry_of(id)
    if entry.isMissing then
      for _, pool in ipairs(redis.call('ZRANGE', heads_key(entry.subject), 0, -1)) do dequeue(id, pool, entry.subject) end
      count_waiting(id, entry.subject, -1)
    end
  end
end

index_earlier_results()
if redis.call('ZCARD', ARRIVALS) + redis.call('ZCARD', LEASES) > redis.call('HLEN', LEDGER) then forget_ended_jobs() end
-- Until a newer worker has joined, the jobs stay where the older workers can find them.
if redis.call('EXISTS', PROFILES) == 1 then move_earlier_queues() end
-- It ends jobs without freeing their subjects' shares, or the count of their files.
if counter('inputBytes') == 0 then redis.call('UNLINK', SUBJECT_INPUTS, STAGED_BY) end
if counter('collectedBytes') ~= 0 and redis.call('ZCARD', LEASES) == 0 then set_state('collectedBytes', 0) end
