-- Looks up a subject's blobs.
-- In:  the subject; a purpose to keep those that are found for, or ''; and the blobs
-- Out: for each, {the id of its bytes, its size, 1 if it is a tree, 1 if it is damaged}, or nil; or else {'index'} or {'clean'}
-- @include blobs blob-storage blob-uploads
local subject, purpose, found = ARGV[1], ARGV[2], {}
if upload_holder(subject, purpose) and not index_has_room(subject, #ARGV * HELD_BYTES) then return evict_or(subject, {'index'}) end
for i = 3, #ARGV do
  local blob = blob_of(subject, ARGV[i])
  if blob and purpose ~= '' then keep_blob(subject, ARGV[i], blob, purpose) end
  found[i - 2] = blob and {blob.id, blob.bytes, blob.isTree and 1 or 0, blob.isDamaged and 1 or 0} or false
end
return found
