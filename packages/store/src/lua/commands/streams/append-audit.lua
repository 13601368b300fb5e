-- Appends an event that goes with no change of state.
-- In:  nonce, kind, audit payload, the job's id or '', and the attempt that must still hold the job or ''
-- Out: 1, or nil if that attempt no longer holds the job
-- @include prelude audit
local nonce, kind, payload, id, attempt_id = unpack(ARGV)
if attempt_id ~= '' then
  local state, holder = fields_of(id, 'state', 'attemptId')
  if state ~= 'running' or holder ~= attempt_id then return nil end
end
audit_once(nonce, LONGEST_OUTAGE_MS, kind, id ~= '' and id or nil, payload)
return 1
