-- Says that a session's sandbox is ready, or that it has been extended.
-- In:  id, attempt id, and JSON for clients to read
-- @include prelude
local id, attempt_id, facts = unpack(ARGV)
local state, holder, subject = fields_of(id, 'state', 'attemptId', 'subject')
if state ~= 'running' or holder ~= attempt_id then return end
redis.call('HSET', job_key(id), 'sessionFacts', facts)
redis.call('PUBLISH', prefix .. 'finished:' .. subject, id)
