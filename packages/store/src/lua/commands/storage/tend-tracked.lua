-- The sweep's work for tracked jobs.
-- Out: {released callbacks, 1 if there is more to do}
-- @include prelude tags tracking
local AT_ONCE, released = 100, {}
local expired = due_in(TRACKED_UNTIL, now, AT_ONCE)
for _, id in ipairs(expired) do forget_tracked(id) end

-- An earlier version ends jobs without knowing that they are tracked.
local cursor, page = unpack(redis.call('HSCAN', TRACKED_OPEN, state_of('trackedCursor') or '0', 'COUNT', AT_ONCE))
set_state('trackedCursor', cursor)
local has_ended_some = false
for id in pairs(to_hash(page)) do
  if redis.call('HEXISTS', LEDGER, id) == 0 then
    local outcome, exit_code, error_code = fields_of(id, 'outcome', 'exitCode', 'errorCode')
    end_tracking(id, outcome or 'failed', exit_code == '0' and not error_code, released)
    has_ended_some = true
  end
end

-- The process that began a cancel may have died.
local cancelled = redis.call('HKEYS', TAG_CANCELS)[1]
if cancelled then continue_cancel(cancelled) end
return {released, (cancelled or has_ended_some or #expired == AT_ONCE) and 1 or 0}
