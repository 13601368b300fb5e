-- An upload is the storing of many blobs, such as a tree's. It holds each until it is released, or has been idle for long.
-- @include prelude blobs blob-storage
local UPLOAD_IDLE_MS, HELD_BYTES = 900000, 150

local function upload_holder(subject, purpose)
  return purpose ~= 'own' and purpose ~= 'inline' and purpose ~= '' and 'upload:' .. purpose .. ':' .. subject
end

local function renew_upload(holder) redis.call('ZADD', HOLD_CHECKS, now + UPLOAD_IDLE_MS, holder) end

local function keep_blob(subject, ref, blob, purpose)
  local holder = upload_holder(subject, purpose)
  if holder and redis.call('SADD', prefix .. 'blob:' .. holder, ref) == 1 then
    blob.refs = blob.refs + 1
    count_index(subject, HELD_BYTES)
  end
  if holder then renew_upload(holder) end
  save_blob(subject, ref, keep_for(purpose, blob))
end

-- Returns how many blobs it has let go of. If that is `most`, there may be more.
local function release_upload(holder, most)
  local subject, refs = string.match(holder, '^upload:.-:(.*)$'), redis.call('SPOP', prefix .. 'blob:' .. holder, most)
  for _, ref in ipairs(refs) do drop_reference(subject, ref) end
  if #refs > 0 then count_index(subject, -#refs * HELD_BYTES) end
  if #refs < most then redis.call('ZREM', HOLD_CHECKS, holder) end
  return #refs
end
