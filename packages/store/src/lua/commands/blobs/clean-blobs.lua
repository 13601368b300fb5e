-- Lets go of what ended jobs, deleted workspaces and idle uploads held, and removes the blobs whose time is up. The caller deletes
-- their bytes afterwards, so a cleaner that is killed leaves only keys in the trash, which the next one takes.
-- In:  the id of the caller's store, its last claim, and the keys of that claim, which it has deleted
-- Out: {keys to delete, 1 if there is more to do, the claim on those keys}
-- @include prelude audit workspaces pools blobs blob-storage blob-uploads
local AT_ONCE, CLAIMED_MS = 200, 60000
for i = 3, #ARGV do
  -- A write that has ended since the claim has put its key back, because its bytes may have come after the deletion.
  if score_in(TRASH, ARGV[i]) == tonumber(ARGV[2]) then redis.call('ZREM', TRASH, ARGV[i]) end
end
if workers_with_store(ARGV[1]) == 0 then return {{}, 0, 0} end

-- When to look again, or nil if the holder has gone.
local function next_check_in(holder)
  local kind, id = string.match(holder, '^(%a+):(.*)$')
  if kind == 'job' then return redis.call('HEXISTS', LEDGER, id) == 1 and 60000 or nil end
  local workspace = workspace_of(parse_workspace_id(id))
  return workspace and workspace.snapshot and workspace.lost ~= 'expired' and 10000 or nil
end

-- Bounds the time for which this script holds Redis.
local work = 2000
local holders = due_in(HOLD_CHECKS, now, AT_ONCE)
for _, holder in ipairs(holders) do
  if work <= 0 then break end
  local is_upload = string.match(holder, '^upload:')
  local wait_ms = not is_upload and next_check_in(holder)
  if wait_ms then redis.call('ZADD', HOLD_CHECKS, now + wait_ms, holder)
  else work = work - (is_upload and release_upload(holder, work) or release_hold(holder)) end
end

local due, expired = due_in(UNUSED, now, AT_ONCE), {}
for _, member in ipairs(due) do
  local ref, subject = string.match(member, '^(%S+) (.*)$')
  local blob = blob_of(subject, ref)
  if not blob then redis.call('ZREM', UNUSED, member)
  -- The policy's retention may have been raised.
  elseif blob.refs > 0 or removable_at(blob) > now then save_blob(subject, ref, blob)
  elseif work > 0 then
    expired[subject] = expired[subject] or {}
    table.insert(expired[subject], ref)
    work = work - 1 - #(redis.call('HGET', parts_key(subject), ref) or '') / #ref
  end
end
for subject, refs in pairs(expired) do
  audit('blobs.removed', nil, '{"blobs":' .. cjson.encode(refs) .. ',"subject":' .. json_string(subject) .. '}')
  for _, ref in ipairs(refs) do remove_blob(subject, ref, blob_of(subject, ref)) end
end

local keys, claim = due_in(TRASH, now, AT_ONCE), now + CLAIMED_MS
for _, key in ipairs(keys) do
  end_write(key)
  redis.call('ZADD', TRASH, claim, key)
end
return {keys, (#keys > 0 or #holders == AT_ONCE or work <= 0) and 1 or 0, claim}
