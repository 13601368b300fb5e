-- How long results and records are kept, and whose results are evicted when there are too many.
-- RESULT_INDEX has an entry for each result in the order of the stream, which stays there once the result is evicted.
-- HOLDERS ranks subjects by the size of their whole results, and each has a list of the seqs of those.
-- KEPT counts finished records by the minute in which Redis expires them.
-- @include prelude audit budget result-index
local HOLDERS, KEPT = prefix .. 'result-holders', prefix .. 'kept'
local MINUTE_MS, MOST_AT_ONCE, MOST_SPARED = 60000, 1000, 16

local seqs_of = keys_under('result-seqs:')

local function save_index_entry(entry)
  local json = cjson.encode({entry.seq, entry.at, entry.subject, entry.id, entry.bytes, entry.summary})
  redis.call('ZADD', RESULT_INDEX, digits(entry.seq), json .. '\n' .. entry.metadata)
end

local function remove_index_entry(entry) redis.call('ZREMRANGEBYSCORE', RESULT_INDEX, digits(entry.seq), digits(entry.seq)) end

local function index_result(entry)
  save_index_entry(entry)
  redis.call('RPUSH', seqs_of(entry.subject), digits(entry.seq))
  redis.call('ZINCRBY', HOLDERS, digits(entry.bytes), entry.subject)
  count('indexedBytes', entry.bytes)
  add_to(SUBJECT_RECORDS, entry.subject, RECORD_BYTES)
end

local function drop_output(entry)
  redis.call('UNLINK', prefix .. 'files:' .. entry.id, prefix .. 'live:' .. entry.id)
  redis.call('LREM', seqs_of(entry.subject), 1, digits(entry.seq))
  if tonumber(redis.call('ZINCRBY', HOLDERS, digits(-entry.bytes), entry.subject)) <= 0 then
    redis.call('ZREM', HOLDERS, entry.subject)
  end
  count('indexedBytes', -entry.bytes)
end

-- The summary is copied, since those who read the stream may not read records.
local function evict(entry)
  redis.call('XDEL', RESULTS, digits(entry.seq) .. '-0')
  drop_output(entry)
  remove_index_entry(entry)
  entry.summary = {fields_of(entry.id, unpack(SUMMARY_FIELDS))}
  entry.bytes = #entry.metadata + #cjson.encode(entry.summary)
  save_index_entry(entry)
  count('evictedBytes', entry.bytes)
  add_to(SUBJECT_RECORDS, entry.subject, entry.bytes)
end

-- Takes the oldest result of the subject that holds the most, until the results take no more than `most_bytes`.
-- A subject's only result is spared for a minute, so that a large one can be read on a fleet whose room is all taken
-- by many small holders. What is spared comes on top of the bound, so nobody else pays for it.
local function evict_results(most_bytes, most_spared_bytes)
  local spared, spared_bytes = 0, 0
  for _ = 1, MOST_AT_ONCE do
    if counter('indexedBytes') - spared_bytes <= most_bytes then return end
    local subject = redis.call('ZRANGE', HOLDERS, spared, spared, 'REV')[1]
    if not subject then return end
    local seq, second = unpack(redis.call('LRANGE', seqs_of(subject), 0, 1))
    local entry = seq and indexed_result(seq)
    if not entry or entry.summary then
      -- Only if someone has tampered with these keys.
      if not redis.call('LPOP', seqs_of(subject)) then redis.call('ZREM', HOLDERS, subject) end
    elseif not second and now - entry.at < MINUTE_MS and spared_bytes + entry.bytes <= most_spared_bytes and spared < MOST_SPARED then
      spared, spared_bytes = spared + 1, spared_bytes + entry.bytes
    else
      evict(entry)
    end
  end
end

local function keep_within_bound() evict_results(result_bound(), result_bound() / 2) end

local function expire_results()
  local last
  for _ = 1, MOST_AT_ONCE do
    local entry = read_entry(redis.call('ZRANGE', RESULT_INDEX, 0, 0)[1])
    if not entry or entry.at >= now - bound('retentionMs') then break end
    remove_index_entry(entry)
    if entry.summary then count('evictedBytes', -entry.bytes) else drop_output(entry) end
    add_to(SUBJECT_RECORDS, entry.subject, -RECORD_BYTES - (entry.summary and entry.bytes or 0))
    last = entry
  end
  if not last then return end
  redis.call('XTRIM', RESULTS, 'MINID', digits(last.seq + 1))
  set_state('resultDroppedAt', last.at)
end

-- Returns how many bytes of it are kept. A result that would fit must not be evicted at once because its job was
-- watched, so then only the last chunk stays, by which readers learn what they have missed.
local function keep_live_output(id, live_bytes, result_bytes)
  local bytes = result_bytes + live_bytes
  if live_bytes == 0 or bytes <= result_bound() / 2 or counter('indexedBytes') + bytes <= result_bound() then return live_bytes end
  -- The audit event is stored by now, so a user without this right must not fail the script.
  redis.pcall('XTRIM', prefix .. 'live:' .. id, 'MAXLEN', 1)
  return 0
end

-- Fails, before anything is written, if a key is of another type or is not this user's to use.
local are_keys_usable
local function check_result_keys()
  are_keys_usable = are_keys_usable or redis.call('XLEN', RESULTS) and redis.call('ZCARD', RESULT_INDEX)
end

-- `bytes` includes the job's files and live output, which last as long as its result.
local function keep_result(id, subject, result, metadata, bytes)
  local seq = count('resultSeq', 1)
  local stream_id = redis.call('XADD', RESULTS, digits(seq) .. '-0', 'v', '1', 'time', iso_now(), 'subject', subject, 'result', result)
  index_result({seq = seq, at = now, subject = subject, id = id, bytes = bytes, metadata = metadata})
  return stream_id
end

local function keep_record(id, key_digest)
  local until_ms = now + bound('retentionMs')
  redis.call('PEXPIREAT', job_key(id), digits(until_ms))
  if key_digest then redis.call('PEXPIREAT', prefix .. 'key:' .. key_digest, digits(until_ms)) end
  add_to(KEPT, digits(math.ceil(until_ms / MINUTE_MS)), 1)
  count('records', 1)
end

local function uncount_expired_records()
  local minute = math.floor(now / MINUTE_MS)
  if counter('countedMinute') == minute then return end
  local kept = redis.call('HGETALL', KEPT)
  for i = 1, #kept, 2 do
    if tonumber(kept[i]) <= minute then
      count('records', -kept[i + 1])
      redis.call('HDEL', KEPT, kept[i])
    end
  end
  set_state('countedMinute', minute)
end
