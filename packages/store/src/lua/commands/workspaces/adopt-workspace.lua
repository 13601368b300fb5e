-- A running job has made a copy of its workspace from a snapshot. That copy becomes the workspace, in one step.
-- In:  id, the attempt's id, which is the copy's generation, the node, the snapshot, and the audit payload
-- Out: 'ok', 'missing' if the snapshot is, or 'ended' if the attempt no longer holds the job
-- @include prelude audit ledger workspaces workspace-queues blobs blob-storage
local id, attempt_id, node, snapshot, payload = unpack(ARGV)
local entry = entry_of(id)
local workspace = workspace_of(entry) or {}
if workspace.generation == attempt_id then return 'ok' end
local state, holder = fields_of(id, 'state', 'attemptId')
if state ~= 'running' or holder ~= attempt_id or not entry.workspace then return 'ended' end
if not blob_of(entry.subject, snapshot) then return 'missing' end

audit('workspace.restored', id, payload)
hold_for_workspace(entry.subject, entry.workspace, snapshot)
if workspace.node then redis.call('SREM', node_key('firsts', workspace.node), id) end
-- A lost node may return with files that are newer than the snapshot. It keeps them, unless the caller chose this one.
if workspace.node then tell_node(workspace, entry.restores and 'deleted' or 'replaced') end
save_workspace(entry, {node = node, generation = attempt_id, usedAt = now, snapshot = snapshot})
record_first_job(id, node)
return 'ok'
