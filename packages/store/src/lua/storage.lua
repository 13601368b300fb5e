-- The byte budget, and the retention that keeps results and records within it.
-- KEPT counts finished records by the minute in which Redis expires them. SIZES mirrors the result stream.
local KEPT, SIZES = prefix .. 'kept', prefix .. 'result-sizes'
local MINUTE_MS, MOST_EVICTED_AT_ONCE = 60000, 1000

local function stored_bytes()
  return counter('inputBytes') + counter('resultBytes') + counter('auditBytes') + counter('records') * RECORD_BYTES
end

-- On a Redis with a small maxmemory, results must not take the room that new jobs need.
local function result_bound()
  local maxmemory = counter('maxmemory')
  return math.min(bound('resultBytes'), maxmemory > 0 and maxmemory * RESULTS_SHARE or math.huge)
end

local function evict_results()
  local excess, oldest_kept = counter('resultBytes') - result_bound(), now - bound('retentionMs')
  local freed, last, last_ms = 0, nil, nil
  for _ = 1, MOST_EVICTED_AT_ONCE do
    local seq, ms, bytes = string.match(redis.call('LINDEX', SIZES, 0) or '', '^(%d+) (%d+) (%d+)$')
    if not ms then break end
    -- The newest is kept whatever its size, so that its producer can read it.
    if tonumber(ms) >= oldest_kept and (freed >= excess or redis.call('LLEN', SIZES) == 1) then break end
    redis.call('LPOP', SIZES)
    freed, last, last_ms = freed + bytes, seq, ms
  end
  if not last then return end
  redis.call('XTRIM', RESULTS, 'MINID', digits(last + 1))
  redis.call('HSET', STATE, 'resultDroppedAt', last_ms)
  redis.call('HINCRBY', STATE, 'resultBytes', -freed)
end

local function keep_result(subject, result)
  local seq = digits(redis.call('HINCRBY', STATE, 'resultSeq', 1))
  local entry = redis.call('XADD', RESULTS, seq .. '-0', 'v', 1, 'time', iso_time(now), 'subject', subject, 'result', result)
  redis.call('RPUSH', SIZES, seq .. ' ' .. digits(now) .. ' ' .. #result)
  redis.call('HINCRBY', STATE, 'resultBytes', #result)
  evict_results()
  return entry
end

local function keep_record(id, key_digest)
  local until_ms = now + bound('retentionMs')
  redis.call('PEXPIREAT', job_key(id), digits(until_ms))
  if key_digest then redis.call('PEXPIREAT', prefix .. 'key:' .. key_digest, digits(until_ms)) end
  redis.call('HINCRBY', KEPT, digits(math.ceil(until_ms / MINUTE_MS)), 1)
  redis.call('HINCRBY', STATE, 'records', 1)
end

local function count_off_expired_records()
  local minute = math.floor(now / MINUTE_MS)
  if counter('countedMinute') == minute then return end
  local kept = redis.call('HGETALL', KEPT)
  for i = 1, #kept, 2 do
    if tonumber(kept[i]) <= minute then
      redis.call('HINCRBY', STATE, 'records', -kept[i + 1])
      redis.call('HDEL', KEPT, kept[i])
    end
  end
  redis.call('HSET', STATE, 'countedMinute', digits(minute))
end
