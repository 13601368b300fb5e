-- A workspace's jobs run one at a time, from a queue of their own. Only the first is also in its subject's queue.
-- @include prelude audit ledger workspaces subject-queues

local function audit_workspace(kind, entry, reason)
  audit(kind, nil, '{"reason":"' .. reason .. '","subject":' .. json_string(entry.subject) .. ',"workspace":' .. json_string(entry.workspace) .. '}')
end

local function lose_workspace(entry, workspace, reason)
  audit_workspace('workspace.lost', entry, reason)
  workspace.lost = reason
  save_workspace(entry, workspace)
  redis.call('ZREM', IDLE, workspace_id(entry))
end

-- Marks the job as overdue, and wakes whoever waits for its result, who then stores one.
local function fail_waiting_job(id, entry, reason)
  local version, state, stop = fields_of(id, 'v', 'state', 'stop')
  if state == 'waiting' and not stop and not is_newer(version) then redis.call('HSET', job_key(id), 'stop', reason) end
  redis.call('ZADD', DUE, 0, id)
  redis.call('PUBLISH', prefix .. 'finished:' .. entry.subject, id)
end

local function record_first_job(id, node)
  redis.call('SADD', node_key('firsts', node), id)
  redis.call('ZADD', NODES, 'NX', 0, node)
end

-- For a lost workspace whose node is back. Its files are kept for no longer than those of any other.
local function recover_workspace(entry, workspace)
  if now - workspace.usedAt > bound('workspaceIdleMs') then return lose_workspace(entry, workspace, 'expired') end
  audit_workspace('workspace.recovered', entry, workspace.lost)
  workspace.lost = nil
  save_workspace(entry, workspace)
end

local function become_first(id, skip_queue)
  local entry = entry_of(id)
  local workspace = workspace_of(entry) or {usedAt = now}
  if workspace.lost == 'node_away' and is_present(workspace.node) then recover_workspace(entry, workspace) end
  if workspace.lost and not may_run_though_lost(entry) then return fail_waiting_job(id, entry, workspace.lost) end
  if workspace.node then record_first_job(id, workspace.node) end
  enqueue(id, entry, skip_queue)
end

local function expire_if_idle(entry)
  local idle_since, workspace = score_in(IDLE, workspace_id(entry)), workspace_of(entry)
  if not idle_since or now - idle_since < bound('workspaceIdleMs') then return end
  if workspace then lose_workspace(entry, workspace, 'expired') else redis.call('ZREM', IDLE, workspace_id(entry)) end
end

local function join_workspace_queue(id, entry, seq, skip_queue)
  expire_if_idle(entry)
  redis.call('ZREM', IDLE, workspace_id(entry))
  redis.call('ZADD', workspace_queue(entry), seq, id)
  if redis.call('ZCARD', workspace_queue(entry)) == 1 then become_first(id, skip_queue) end
end

-- That its files are 'deleted' or 'replaced'. The node may be away, and must then learn of it when it is back.
local function tell_node(workspace, what)
  redis.call('SADD', node_key(what, workspace.node), workspace.generation)
  redis.call('PEXPIRE', node_key(what, workspace.node), 365 * 86400000)
end

-- `outcome` is 'deleted'; 'made' if the job had it on its node's disk; or 'missing' if the job found that its files have gone.
local function leave_workspace_queue(id, entry, outcome, bytes)
  local queue, known = workspace_queue(entry), workspace_of(entry)
  local workspace = known or {}
  local was_first = first_in(queue) == id
  redis.call('ZREM', queue, id)
  if not was_first then return end
  if workspace.node then redis.call('SREM', node_key('firsts', workspace.node), id) end
  if outcome == 'made' then workspace.isNew = nil end
  workspace.bytes = bytes or workspace.bytes
  if outcome == 'missing' and workspace.node and not workspace.lost then lose_workspace(entry, workspace, outcome) end
  if outcome == 'deleted' then
    if workspace.node then tell_node(workspace, 'deleted') end
    workspace = {}
  end

  local next_id, has_files = first_in(queue), workspace.node or workspace.isStored
  if not workspace.lost then workspace.usedAt = now end
  save_workspace(entry, known and (next_id or has_files) and workspace or nil)
  if next_id then return become_first(next_id) end
  if has_files and not workspace.lost then redis.call('ZADD', IDLE, now, workspace_id(entry)) end
end
