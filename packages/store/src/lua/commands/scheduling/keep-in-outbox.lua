-- A worker is still preparing a job, which is therefore not late, and is not to be offered to the others.
-- In:  id
-- @include prelude
redis.call('ZADD', OUTBOX, 'XX', now, ARGV[1])
