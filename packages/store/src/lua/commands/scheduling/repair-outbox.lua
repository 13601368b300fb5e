-- Finds the jobs that were released a while ago and have not started. Whoever was passing them on may have died.
-- In:  the worker that asks
-- Out: {jobs to add to BullMQ again, the ids of those that this worker may take directly, and the same for its sessions}
-- @include prelude ledger pools slots release fleet
local worker, LATE_MS, RESEND_EVERY_MS = ARGV[1], 2000, 1000

-- An earlier version ends and requeues jobs without freeing their slots.
for _, id in ipairs(redis.call('SMEMBERS', assigned_key(worker))) do
  if not (score_in(LEASES, id) or score_in(OUTBOX, id)) then
    deactivate(id, {subject = entry_of(id).subject, worker = worker})
  end
end

local resends = math.abs(now - counter('redeliveredAt')) >= RESEND_EVERY_MS
if resends then set_state('redeliveredAt', now) end
for _, id in ipairs(due_in(OUTBOX, now - LATE_MS, -1)) do requeue_if_misplaced(id) end
local to_resend, to_take, in_sessions = release(), {}, {}
for _, id in ipairs(due_in(OUTBOX, now - LATE_MS, -1)) do
  local entry = entry_of(id)
  if resends and not entry.session then table.insert(to_resend, {id, entry.pool}) end
  if may_take(worker, entry) then table.insert(entry.session and in_sessions or to_take, id) end
end
return {to_resend, to_take, in_sessions}
