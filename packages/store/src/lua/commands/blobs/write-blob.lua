-- Takes the writing of one blob through its steps: 'begin', any number of 'renew', and then 'commit' or 'abandon'.
-- 'damaged' says that a reader found its bytes wrong, so that the next write replaces them.
-- In:  the step, the subject, the blob, the write's id, its size, its purpose, the id of the caller's store,
--      and 1 if it may pass the quota
-- Out: {'ok'}; {'clean'}; {'quota', the bound, what is used}; {'index'};
--      {'store'} if no worker has that store; or {'expired'}
-- @include prelude subject-bounds pools blobs blob-storage blob-uploads
local action, subject, ref, id, bytes, purpose, store, ignores_quota = unpack(ARGV)
local key, old = object_key(ref, id), blob_of(subject, ref)
local RESERVED_MS = 120000
bytes = tonumber(bytes)

if action == 'damaged' then
  if old and old.id == id then
    old.isDamaged = true
    save_blob(subject, ref, old)
  end
  return {'ok'}
end

-- A resent command.
if (old and old.id == id) or (action == 'begin' and redis.call('HEXISTS', WRITES, key) == 1) then return {'ok'} end

if action == 'begin' then
  local sharing, workers = workers_with_store(store)
  if sharing == 0 and workers > 0 then return {'store'} end
  -- What could have gone through Redis instead leaves half of the quota to the subject's own blobs.
  local quota, used = subject_bound(subject, 'blobBytes') / (purpose == 'inline' and 2 or 1), total_in(BLOB_BYTES, subject)
  local is_over = ignores_quota ~= '1' and used + bytes - (old and old.isDamaged and old.bytes or 0) > quota
  local refusal = is_over and {'quota', quota, used} or not index_has_room(subject, ENTRY_BYTES) and {'index'}
  if refusal then return (purpose == 'inline' or is_over and bytes > quota) and refusal or evict_or(subject, refusal) end
  redis.call('ZADD', TRASH, now + RESERVED_MS, key)
  redis.call('HSET', WRITES, key, cjson.encode({subject, bytes}))
  count_blob(subject, bytes, 1)
  return {'ok'}
end

if action == 'renew' then
  if upload_holder(subject, purpose) then renew_upload(upload_holder(subject, purpose)) end
  if redis.call('HEXISTS', WRITES, key) == 1 then redis.call('ZADD', TRASH, now + RESERVED_MS, key) end
  return {'ok'}
end

-- If the cleaner has taken the key, it may have deleted the bytes already, or may have done so too early.
local was_reserved = end_write(key)
local is_wanted = action == 'commit' and was_reserved and (not old or old.isDamaged)
if is_wanted then redis.call('ZREM', TRASH, key) else redis.call('ZADD', TRASH, 0, key) end
if action ~= 'commit' then return {'ok'} end
if not was_reserved and (not old or old.isDamaged) then return {'expired'} end

local blob = old or {refs = 0, bytes = bytes}
if is_wanted and old then redis.call('ZADD', TRASH, 0, object_key(ref, old.id)) end
if not old then count_blob(subject, bytes, 1) end
if is_wanted then blob.id, blob.isDamaged = id, nil end
keep_blob(subject, ref, blob, purpose)
return {'ok'}
