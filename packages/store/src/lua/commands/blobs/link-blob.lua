-- Has a tree's root, or one of its listings, keep the blobs that it names.
-- In:  the subject, the blob, 1 if it is a root, and its parts with spaces between them
-- Out: {'ok'}, {'missing', a blob}, {'index'} or {'clean'}
-- @include blobs blob-storage
local subject, ref, is_root, parts = unpack(ARGV)
local blob = blob_of(subject, ref)
if not blob then return {'missing', ref} end
if redis.call('HEXISTS', parts_key(subject), ref) == 1 then return {'ok'} end
if not index_has_room(subject, #parts) then return evict_or(subject, {'index'}) end

local found = {}
for part in string.gmatch(parts, '%S+') do
  found[part] = blob_of(subject, part)
  if not found[part] then return {'missing', part} end
end
for part, each in pairs(found) do
  each.refs, each.isDeleted = each.refs + 1, nil
  save_blob(subject, part, each)
end
redis.call('HSET', parts_key(subject), ref, parts)
count_index(subject, #parts)
blob.isTree = is_root == '1' or nil
save_blob(subject, ref, blob)
return {'ok'}
