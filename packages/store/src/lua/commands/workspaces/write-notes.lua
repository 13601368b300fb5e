-- Changes the notes on a workspace, which go when the workspace does.
-- In:  the subject, the workspace's name, 'create', 'change' or 'drop', the most bytes that they may take,
--      then names and values, where an empty value removes the note
-- Out: 'ok'; 'missing' if there is no such workspace, or it has no notes to change; or 'full'
-- @include prelude workspaces
local subject, name, how, most_bytes = unpack(ARGV, 1, 4)
local entry, key = {subject = subject, workspace = name}, notes_key(name)
local owner = redis.call('HGET', key, 'subject') or how == 'create' and subject
if owner ~= subject or not workspace_of(entry) then return 'missing' end
if how == 'drop' then
  drop_notes(entry)
  return 'ok'
end

local notes, bytes = to_hash(redis.call('HGETALL', key)), 0
for i = 5, #ARGV, 2 do notes[ARGV[i]] = ARGV[i + 1] ~= '' and ARGV[i + 1] or nil end
for note, value in pairs(notes) do bytes = bytes + #note + #value end
if bytes > tonumber(most_bytes) then return 'full' end
for i = 5, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', key, ARGV[i]) else redis.call('HSET', key, ARGV[i], ARGV[i + 1]) end
end
redis.call('HSET', key, 'subject', subject)
return 'ok'
