-- A node says which workspaces are on its disk, and learns which to keep. Workspaces that Redis has forgotten
-- are recorded again, and lost ones are recovered.
-- In:  the node, then for each its subject, name and generation, and 1 if its files are there, 0 if they are not,
--      or 2 if they are a snapshot's copy that no job has used
-- Out: for each, 'keep'; 'drop' if it has been deleted or has expired; 'superseded' while another has its name;
--      or 'replaced' if it has been restored from a snapshot elsewhere, which is for good
-- @include prelude workspaces subject-queues release workspace-queues
local node, verdicts = ARGV[1], {}

local function resume(entry, workspace)
  -- Its worker may not have joined yet, and the node must not be given up on meanwhile.
  redis.call('ZADD', NODES, 'GT', now, node)
  local first = first_in(workspace_queue(entry))
  if not first then return redis.call('ZADD', IDLE, digits(workspace.usedAt), workspace_id(entry)) end
  record_first_job(first, node)
  reroute(first)
end

local function verdict_on_known(entry, workspace, has_files)
  if workspace.lost == 'expired' then return 'drop' end
  if has_files and workspace.isNew then
    workspace.isNew = nil
    save_workspace(entry, workspace)
  end
  if not workspace.lost then return 'keep' end
  if not has_files then return now - workspace.usedAt > bound('workspaceIdleMs') and 'drop' or 'keep' end
  recover_workspace(entry, workspace)
  if workspace.lost then return 'drop' end
  resume(entry, workspace)
  return 'keep'
end

local function verdict_on(entry, generation, files)
  if redis.call('SISMEMBER', node_key('deleted', node), generation) == 1 then return 'drop' end
  if redis.call('SISMEMBER', node_key('replaced', node), generation) == 1 then return files == '1' and 'replaced' or 'drop' end
  local workspace = workspace_of(entry)
  if workspace and workspace.generation == generation then return verdict_on_known(entry, workspace, files ~= '0') end
  if files == '2' then return 'drop' end
  if workspace and (workspace.node or workspace.isStored) then return 'superseded' end

  workspace = {node = node, generation = generation, usedAt = now}
  save_workspace(entry, workspace)
  resume(entry, workspace)
  return 'keep'
end

for i = 2, #ARGV, 4 do
  table.insert(verdicts, verdict_on({subject = ARGV[i], workspace = ARGV[i + 1]}, ARGV[i + 2], ARGV[i + 3]))
end
return verdicts
