-- Which blobs each subject has, and what needs them. A blob's fields are the `id` of its bytes in the store, its `bytes`,
-- how many trees, holders and uploads need it (`refs`), and the times that `removable_at` reads. Only a blob that nothing
-- needs is in UNUSED, by the time at which it may be removed.
-- @include prelude
local UNUSED, HOLDS, HOLD_CHECKS = prefix .. 'blob:unused', prefix .. 'blob:holds', prefix .. 'blob:hold-checks'

local function blob_of(subject, ref)
  local json = redis.call('HGET', prefix .. 'blob:index:' .. subject, ref)
  return json and cjson.decode(json) or nil
end

local function removable_at(blob)
  local for_result = blob.resultAt and blob.resultAt + bound('retentionMs') or 0
  return math.max(blob.keepUntil or 0, blob.leaseUntil or 0, blob.spareUntil or 0, for_result)
end

local function save_blob(subject, ref, blob)
  redis.call('HSET', prefix .. 'blob:index:' .. subject, ref, cjson.encode(blob))
  local member = ref .. ' ' .. subject
  if blob.refs > 0 then redis.call('ZREM', UNUSED, member) else redis.call('ZADD', UNUSED, digits(removable_at(blob)), member) end
end

-- The lease of an inline input covers the time until its job holds it.
local function keep_for(purpose, blob)
  if purpose == 'own' then blob.keepUntil = now + bound('blobExpiryMs') end
  if purpose == 'inline' then blob.leaseUntil = now + 60000 end
  blob.isDeleted = nil
  return blob
end

-- `held` maps each blob to why it is held, which release_hold reads. With `check_in_ms`, clean-blobs.lua asks then whether
-- the holder is still there.
local function hold_blobs(holder, subject, held, check_in_ms)
  local hold = cjson.decode(redis.call('HGET', HOLDS, holder) or '{"blobs":{}}')
  hold.subject = subject
  for ref, why in pairs(held) do
    local blob = blob_of(subject, ref)
    if not hold.blobs[ref] then blob.refs = blob.refs + 1 end
    hold.blobs[ref] = hold.blobs[ref] == 'result' and 'result' or why
    save_blob(subject, ref, keep_for(why == 'input' and 'own' or nil, blob))
  end
  redis.call('HSET', HOLDS, holder, cjson.encode(hold))
  if check_in_ms then redis.call('ZADD', HOLD_CHECKS, 'NX', now + check_in_ms, holder) end
end

-- finish.lua brings the check forward.
local function hold_for_job(id, subject, held)
  hold_blobs('job:' .. id, subject, held, 60000)
  redis.call('HSET', job_key(id), 'holdsBlobs', 1)
end
