-- Stores what INFO has just said, since managed services do not let a script call it.
-- In:  the server's run id or '', its memory in use, its maxmemory
-- @include prelude budget
local run_id, used, maxmemory = unpack(ARGV)
local known = state_of('server')
if run_id ~= '' and run_id ~= known then
  set_state('server', run_id)
  set_state('serverSince', known and now or 0)
  -- One server's cursor means nothing to another, so a regrouping that was under way may have missed jobs.
  if known then set_state('regroupCursor', '0') end
end
set_state('maxmemory', maxmemory)
set_state('uncountedBytes', used - stored_bytes() - counter('collectedBytes'))
set_state('serverReadAt', now)
