-- Extends the leases that a worker still holds.
-- In:  lease in ms, then an id and an attempt id for each job
-- Out: for each, 'held'; 'watched' if its output is wanted too; 'lost'; or why it is to be stopped: 'cancelled', 'revoked' or 'closed'
-- @include prelude
local states = {}
for i = 2, #ARGV, 2 do
  local state, holder, stop, token_id, watched = fields_of(ARGV[i], 'state', 'attemptId', 'stop', 'tokenId', 'watched')
  local lease_state = 'lost'
  if state == 'running' and holder == ARGV[i + 1] then
    redis.call('ZADD', LEASES, now + ARGV[1], ARGV[i])
    lease_state = stop or (is_revoked(token_id or '') and 'revoked' or watched and 'watched' or 'held')
  end
  table.insert(states, lease_state)
end
return states
