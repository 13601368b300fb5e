-- Makes a snapshot its workspace's latest. With the reason 'drain', the workspace also leaves its node, and its next
-- job brings it back on another. One that a job 'asked' for stays until it is deleted.
-- In:  a nonce, the subject, the workspace's name and generation, the snapshot, the reason, the audit payload,
--      and for 'asked' the job's id, the attempt's id and the snapshot's description
-- Out: {'ok', released jobs}; {'missing'} if the snapshot is; or {'stale'} if the workspace has moved on
-- @include prelude audit workspaces subject-queues release workspace-queues blobs blob-storage
local nonce, subject, name, generation, snapshot, reason, payload, id, attempt_id, description = unpack(ARGV)
local entry = {subject = subject, workspace = name}
local workspace, first = workspace_of(entry), first_in(workspace_queue(entry))
if redis.call('EXISTS', prefix .. 'once:' .. nonce) == 1 then return {'ok', {}} end
if not workspace or workspace.generation ~= generation or workspace.lost then return {'stale'} end
-- A snapshot of an open session's workspace runs beside that session, which is the first in the queue.
if reason == 'asked' and (first ~= (fields_of(id, 'session') or id) or fields_of(id, 'attemptId') ~= attempt_id) then return {'stale'} end
if reason == 'drain' and first and score_in(LEASES, first) then return {'stale'} end
if not (blob_of(subject, snapshot) or {}).isTree then return {'missing'} end

audit_once(nonce, LONGEST_OUTAGE_MS, reason == 'drain' and 'workspace.moved' or 'snapshot.taken', id, payload)
hold_for_workspace(subject, name, snapshot)
if reason == 'asked' then
  hold_blobs('snapshot:' .. snapshot .. ':' .. subject, subject, {[snapshot] = 'snapshot'})
  redis.call('HSET', snapshots_key(subject), snapshot, description)
end
workspace.snapshot = snapshot
if reason == 'drain' then
  if first then redis.call('SREM', node_key('firsts', workspace.node), first) end
  tell_node(workspace, 'deleted')
  workspace.node, workspace.generation, workspace.isNew, workspace.isStored = nil, nil, nil, true
end
save_workspace(entry, workspace)
if reason == 'drain' and first then reroute(first) end
return {'ok', release()}
