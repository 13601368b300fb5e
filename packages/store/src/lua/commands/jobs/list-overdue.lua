-- Lists the jobs that may have expired, been stopped while waiting, or lost their lease.
-- In:  the most of each kind to list
-- Out: {ids of waiting jobs, ids of running jobs}
-- @include prelude ledger
local most = tonumber(ARGV[1])
local waiting = due_in(DUE, now, most)
-- Half come from the other end of a backlog, so that one subject's does not hold up the jobs that expire meanwhile.
if #waiting == most and redis.call('ZRANGE', DUE, '-inf', now, 'BYSCORE', 'LIMIT', most, 1)[1] then
  local latest = redis.call('ZRANGE', DUE, now, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, math.floor(most / 2))
  for i, id in ipairs(latest) do waiting[most + 1 - i] = id end
end
return {waiting, due_in(LEASES, now - KILL_MARGIN_MS, ARGV[1])}
