-- Frees the workspaces that were to be made on a node and never were, since their first jobs were cut short.
-- In:  the node, which has just reported what is on its disk
-- Out: released jobs
-- @include prelude workspaces subject-queues release
local node = ARGV[1]
for _, id in ipairs(redis.call('SMEMBERS', node_key('new', node))) do
  local entry = parse_workspace_id(id)
  local workspace, first = workspace_of(entry) or {}, first_in(workspace_queue(entry))
  local is_unmade = workspace.isNew and workspace.node == node and not workspace.lost
  if is_unmade and not (first and score_in(LEASES, first)) then
    save_workspace(entry, first and {usedAt = now} or nil)
    redis.call('ZREM', IDLE, id)
    if first then
      redis.call('SREM', node_key('firsts', node), first)
      reroute(first)
    end
  end
end
return release()
