-- Records that a job is about to run, and gives its worker the lease.
-- In:  id, attempt id, the attempt's number, worker, lease in ms, the verified token's id and expiry, audit payload,
--      the worker's node, the workspace's generation as the worker last saw it, 1 if the job would make the workspace,
--      and the snapshot that the worker has copied it from
-- Out: {the time of the start, 1 if its output is wanted, released jobs}, or nil if the job is not this worker's to run
-- @include prelude audit ledger workspaces pools subject-queues slots release workspace-queues announce sessions tags
local id, attempt_id, number, worker, lease_ms, token_id, token_expires_at, payload, node, generation, makes, snapshot =
  unpack(ARGV)
local state, holder, started_at, attempts, watched, live_seq, live_bytes, input_seq =
  fields_of(id, 'state', 'attemptId', 'startedAt', 'attempts', 'watched', 'liveSeq', 'liveBytes', 'inputSeq')

-- A resent command.
if state == 'running' and holder == attempt_id then
  redis.call('ZADD', LEASES, now + lease_ms, id)
  return {tonumber(started_at), watched and 1 or 0, {}}
end
if state ~= 'waiting' or (tonumber(attempts) or 0) + 1 ~= tonumber(number) then return nil end
local due = score_in(DUE, id)
-- Only what is in the outbox has been counted against the caps.
if not score_in(OUTBOX, id) or (due or math.huge) <= now then return nil end
-- The worker may have authorised the job before an outage. The job is delivered again, and is then denied.
if tonumber(token_expires_at) <= now then return nil end
if is_revoked(token_id) then
  redis.call('HSET', job_key(id), 'stop', 'revoked')
  redis.call('ZADD', DUE, 0, id)
  return nil
end

local entry = entry_of(id)
if not may_take(worker, entry) or (entry.isTracked and cancel_if_covered(id)) then return nil end
-- An earlier version, which knows of no delays, has released it.
if is_delayed(entry) then
  requeue(id)
  return nil
end
local workspace = entry.workspace and (workspace_of(entry) or {usedAt = now})
if workspace and ((node_for(entry) or node) ~= node or (workspace.generation or '') ~= generation) then return nil end
-- A lost workspace may have come back, with newer files, while its snapshot was being copied.
if workspace and (snapshot_for(entry) or '') ~= snapshot then return nil end

audit('tool.call.dispatched', id, payload)
if workspace and not workspace.node and makes == '1' then
  workspace.node, workspace.generation, workspace.isNew = node, attempt_id, true
  save_workspace(entry, workspace)
  record_first_job(id, node)
end
if live_seq then redis.call('HSET', job_key(id), 'liveBase', live_seq, 'liveBaseBytes', live_bytes) end
redis.call('HSET', job_key(id), 'state', 'running', 'attempts', number, 'attemptId', attempt_id, 'worker', worker,
  'startedAt', NOW, 'leaseMs', lease_ms, 'tokenId', token_id)
redis.call('ZADD', LEASES, digits(now + lease_ms), id)
redis.call('ZREM', OUTBOX, id)
if due then redis.call('ZREM', DUE, id) end
count_waiting(id, entry.subject, -1)
if input_seq then tell_worker(worker, 'input', id) end
if entry.isSession then
  begin_session(id, entry, worker)
  return {now, watched and 1 or 0, release()}
end
if entry.worker == worker or entry.isMissing or entry.session then return {now, watched and 1 or 0, {}} end
-- The job was counted against another worker of its pool, which can now have another.
free_slot(id, entry.worker)
take_slot(id, worker)
return {now, watched and 1 or 0, release()}
