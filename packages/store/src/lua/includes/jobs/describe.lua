-- Describes a job to the process that is to run it or end it.
-- @include prelude ledger workspaces pools

local function value_in(fields, name)
  for i = 1, #fields, 2 do
    if fields[i] == name then return fields[i + 1] end
  end
end

-- Returns {its checked state, its subject, its pool if it is in the outbox and `worker` may take it or else '',
-- 1 if it is overdue, the record's fields, and for a job in a workspace {the workspace's name, its generation or '',
-- 1 if its node may not have made it yet, the snapshot to bring it back from or '', 1 if it is lost, 1 if it is only in the store}}
local function description(entry, condition, pool, is_overdue, fields)
  local known = workspace_of(entry) or {}
  local workspace = entry.workspace and {entry.workspace, known.generation or '', known.isNew and 1 or 0,
    snapshot_for(entry) or '', known.lost and 1 or 0, known.isStored and 1 or 0}
  return {condition, entry.subject, pool or '', is_overdue and 1 or 0, fields, workspace or false}
end

local function describe(id, worker)
  local fields = redis.pcall('HGETALL', job_key(id))
  local condition = checked_state(id, value_in(fields, 'v'), value_in(fields, 'state'))
  if not condition then return nil end
  local entry = entry_of(id)
  local pool = score_in(OUTBOX, id) and may_take(worker, entry) and entry.pool
  return description(entry, condition, pool, (due_at(id, condition) or math.huge) <= now, fields.err and {} or fields)
end

-- The same, for a job that this script has just released to `worker`.
local function describe_released(id, worker)
  local fields, entry = redis.pcall('HGETALL', job_key(id)), entry_of(id)
  if value_in(fields, 'state') ~= 'waiting' or is_newer(value_in(fields, 'v')) then return describe(id, worker) end
  return description(entry, 'waiting', entry.pool, (due_at(id, 'waiting') or math.huge) <= now, fields)
end
