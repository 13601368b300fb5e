-- Takes back a job for which its worker has no room until a session ends. It waits without a slot, and is released again.
-- In:  id, worker, ms to wait
-- Out: released jobs
-- @include prelude ledger pools release
local id, worker, delay_ms = unpack(ARGV)
if not score_in(OUTBOX, id) or not may_take(worker, entry_of(id)) or entry_of(id).session then return {} end
redis.call('ZREM', OUTBOX, id)
deactivate(id, entry_of(id))
redis.call('ZADD', BACKOFF, now + delay_ms, id)
return release()
