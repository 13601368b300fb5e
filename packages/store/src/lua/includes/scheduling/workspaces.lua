-- What Redis knows of workspaces, and of the nodes that hold them. NODES has the time at which each counts as away.
-- @include prelude
local NODES, IDLE, KEPT_WORKSPACES = prefix .. 'nodes', prefix .. 'idle', prefix .. 'workspace-counts'

local function node_key(what, node) return prefix .. 'node:' .. what .. ':' .. node end

-- A workspace's name has no colon, so this id is unambiguous.
local function workspace_id(entry) return entry.workspace .. ':' .. entry.subject end
local function workspace_queue(entry) return prefix .. 'line:' .. workspace_id(entry) end
local function parse_workspace_id(id)
  local name, subject = string.match(id, '^([^:]*):(.*)$')
  return {workspace = name, subject = subject}
end

-- Its fields: usedAt; node and generation, once a job has started in it; isNew, until the node is known to have
-- made its directory; lost, with the reason; snapshot, its latest; isStored, while it has no node and is only that;
-- and bytes, its size when a job last measured that.
local function workspace_of(entry)
  return entry.workspace and json_in(prefix .. 'workspaces:' .. entry.subject, entry.workspace) or nil
end

-- What a gateway has noted of a workspace's sessions. The field 'subject' says whose they are.
local function notes_key(name) return prefix .. 'session:notes:' .. name end

local function drop_notes(entry)
  if redis.call('HGET', notes_key(entry.workspace), 'subject') == entry.subject then redis.call('UNLINK', notes_key(entry.workspace)) end
end

local function save_workspace(entry, workspace)
  if not workspace or workspace.lost == 'expired' then drop_notes(entry) end
  local function weight(each) return each and not each.lost and 1 or 0 end
  local before = workspace_of(entry)
  save_json(prefix .. 'workspaces:' .. entry.subject, entry.workspace, workspace)
  if before and before.isNew then redis.call('SREM', node_key('new', before.node), workspace_id(entry)) end
  if workspace and workspace.isNew then redis.call('SADD', node_key('new', workspace.node), workspace_id(entry)) end
  count('workspaces', (workspace and 1 or 0) - (before and 1 or 0))
  add_to(KEPT_WORKSPACES, entry.subject, weight(workspace) - weight(before))
end

local function is_present(node) return (score_in(NODES, node) or 0) > now end

-- The snapshot from which the job must bring its workspace back before it runs, if it must.
local function snapshot_for(entry)
  local workspace = workspace_of(entry)
  if not workspace or entry.deletes or entry.restores or workspace.lost == 'expired' then return nil end
  local is_wanted = workspace.isStored or (workspace.lost and (entry.restoresLost or bound('restoresLost') == 1))
  return is_wanted and workspace.snapshot or nil
end

local function may_run_though_lost(entry) return entry.deletes or entry.restores or snapshot_for(entry) end

-- The node that alone may start the job, or nil for any. A job that needs none of the files does not wait for them.
local function node_for(entry)
  local workspace = workspace_of(entry)
  local node = workspace and workspace.node
  if node and (workspace.lost or not is_present(node)) and may_run_though_lost(entry) then return nil end
  return node
end
