-- Removes a blob, a tree or a snapshot at its owner's wish, as soon as no job, tree or workspace needs it.
-- In:  a nonce, the subject, the blob, and the audit payload
-- Out: 'deleted', 'in_use' or 'missing'
-- @include prelude audit blobs blob-storage
local nonce, subject, ref, payload = unpack(ARGV)
if not blob_of(subject, ref) then return redis.call('EXISTS', prefix .. 'once:' .. nonce) == 1 and 'deleted' or 'missing' end
local is_snapshot = redis.call('HEXISTS', snapshots_key(subject), ref) == 1
audit_once(nonce, IN_FLIGHT_MS, is_snapshot and 'snapshot.deleted' or 'blob.deleted', nil, payload)
if is_snapshot then
  redis.call('HDEL', snapshots_key(subject), ref)
  release_hold('snapshot:' .. ref .. ':' .. subject)
end

local blob = blob_of(subject, ref)
blob.keepUntil, blob.leaseUntil, blob.spareUntil, blob.resultAt, blob.isDeleted = nil, nil, nil, nil, true
if blob.refs > 0 then
  save_blob(subject, ref, blob)
  return 'in_use'
end
remove_blob(subject, ref, blob)
return 'deleted'
