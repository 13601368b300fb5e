-- What each subject's blobs take, in the store and in Redis, and how a blob stops being needed and is removed.
-- TRASH has the keys to delete from the store, by when. A new key is in it from the start, in case its write never ends.
-- @include prelude budget blobs
local TRASH, WRITES = prefix .. 'blob:trash', prefix .. 'blob:writes'
local BLOB_BYTES, INDEX_BYTES = prefix .. 'blob:bytes', prefix .. 'blob:index-bytes'
local ENTRY_BYTES, BLOCK_BYTES = 400, 4096

local function parts_key(subject) return prefix .. 'blob:parts:' .. subject end
local function snapshots_key(subject) return prefix .. 'blob:snapshots:' .. subject end
-- What a workspace's transfers have left behind, oldest first. It goes when the quota is needed.
local function spare_key(subject) return prefix .. 'blob:spare:' .. subject end
local function object_key(ref, id) return string.sub(ref, 8) .. '.' .. id end

local function count_index(subject, bytes)
  count('blobIndexBytes', bytes)
  add_to(INDEX_BYTES, subject, bytes)
end

-- `change` is 1 or -1.
local function count_blob(subject, bytes, change)
  add_to(BLOB_BYTES, subject, change * math.max(bytes, BLOCK_BYTES))
  count_index(subject, change * ENTRY_BYTES)
end

-- The index may take a quarter of Redis's budget, and one subject half of what the others leave of that.
local function index_has_room(subject, bytes)
  local own, budget = total_in(INDEX_BYTES, subject), math.min(bound('bytes'), usable_memory()) / 4
  return own + bytes <= (budget - counter('blobIndexBytes') + own) / 2
end

-- Gives {'clean'} in place of the refusal if there was a spare to let go of. The caller then cleans, and asks again.
local function evict_or(subject, refusal)
  local oldest = redis.call('ZPOPMIN', spare_key(subject))[1]
  if not oldest then return refusal end
  local spare = blob_of(subject, oldest)
  spare.spareUntil = nil
  save_blob(subject, oldest, spare)
  return {'clean'}
end

local function drop_reference(subject, ref, why)
  local blob = blob_of(subject, ref)
  if not blob then return end
  blob.refs = blob.refs - 1
  if why == 'result' and not blob.isDeleted then blob.resultAt = now end
  if why == 'transfer' and not blob.isDeleted then
    blob.spareUntil = now + math.max(bound('blobExpiryMs'), bound('retentionMs'))
    redis.call('ZADD', spare_key(subject), now, ref)
  end
  save_blob(subject, ref, blob)
end

-- Returns how many blobs were held.
local function release_hold(holder)
  local hold, released = cjson.decode(redis.call('HGET', HOLDS, holder) or '{"blobs":{}}'), 0
  for ref, why in pairs(hold.blobs) do
    drop_reference(hold.subject, ref, why)
    released = released + 1
  end
  redis.call('HDEL', HOLDS, holder)
  redis.call('ZREM', HOLD_CHECKS, holder)
  return released
end

local function remove_blob(subject, ref, blob)
  local parts = redis.call('HGET', parts_key(subject), ref)
  for part in string.gmatch(parts or '', '%S+') do drop_reference(subject, part) end
  if parts then count_index(subject, -#parts) end
  redis.call('HDEL', parts_key(subject), ref)
  redis.call('HDEL', prefix .. 'blob:index:' .. subject, ref)
  redis.call('ZREM', UNUSED, ref .. ' ' .. subject)
  redis.call('ZREM', spare_key(subject), ref)
  redis.call('ZADD', TRASH, 0, object_key(ref, blob.id))
  count_blob(subject, blob.bytes, -1)
end

-- Frees the room that a write had reserved. False if it had none any more.
local function end_write(key)
  local json = redis.call('HGET', WRITES, key)
  if not json then return false end
  local subject, bytes = unpack(cjson.decode(json))
  count_blob(subject, bytes, -1)
  redis.call('HDEL', WRITES, key)
  return true
end

-- A workspace needs only its latest snapshot.
local function hold_for_workspace(subject, name, snapshot)
  local holder = 'workspace:' .. name .. ':' .. subject
  release_hold(holder)
  hold_blobs(holder, subject, {[snapshot] = 'workspace'}, 10000)
end
