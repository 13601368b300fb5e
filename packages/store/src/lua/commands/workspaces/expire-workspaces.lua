-- Marks workspaces as lost if they have been idle for too long, or a job has waited too long for their node.
-- @include prelude ledger workspaces release workspace-queues
local function fail_jobs_of(node)
  local firsts = redis.call('SMEMBERS', node_key('firsts', node))
  if #firsts == 0 then redis.call('ZREM', NODES, node) end
  for _, id in ipairs(firsts) do
    local entry = entry_of(id)
    local workspace = workspace_of(entry)
    if workspace and not (entry.deletes or entry.restores) and not score_in(LEASES, id) then
      if not workspace.lost then lose_workspace(entry, workspace, 'node_away') end
      if snapshot_for(entry) then
        redis.call('SREM', node_key('firsts', node), id)
        reroute(id)
      else
        fail_waiting_job(id, entry, workspace.lost)
      end
    end
  end
end

for _, id in ipairs(due_in(IDLE, now - bound('workspaceIdleMs'))) do expire_if_idle(parse_workspace_id(id)) end
-- No node could be heard from while Redis itself was away.
local away_since = now - bound('nodeAwayMs')
if counter('serverSince') > away_since or not is_server_known() then return end
for _, node in ipairs(due_in(NODES, away_since, -1)) do fail_jobs_of(node) end
