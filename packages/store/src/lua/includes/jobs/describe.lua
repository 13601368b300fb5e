-- Describes a job to the process that is to run it or end it.
-- @include prelude ledger workspaces pools

-- Returns {its checked state, its subject, its pool if it is in the outbox and `worker` may take it or else '',
-- 1 if it is overdue, the record's fields, and for a job in a workspace {the workspace's name, its generation or '',
-- 1 if its node may not have made it yet, the snapshot to bring it back from or '', 1 if it is lost, 1 if it is only in the store}}
local function describe(id, worker)
  local fields = redis.pcall('HGETALL', job_key(id))
  local record = to_hash(fields)
  local condition = checked_state(id, record.v, record.state)
  if not condition then return nil end
  local overdue = (due_at(id, condition) or math.huge) <= now
  local entry = entry_of(id)
  local known = workspace_of(entry) or {}
  local workspace = entry.workspace and {entry.workspace, known.generation or '', known.isNew and 1 or 0,
    snapshot_for(entry) or '', known.lost and 1 or 0, known.isStored and 1 or 0}
  local pool = score_in(OUTBOX, id) and may_take(worker, entry) and entry.pool
  return {condition, entry.subject, pool or '', overdue and 1 or 0, fields.err and {} or fields, workspace or false}
end
