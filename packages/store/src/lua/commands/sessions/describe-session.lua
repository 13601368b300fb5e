-- Reads a session.
-- In:  id
-- Out: nil for no such session; or {its job's state, its subject, what its worker has said of it or '',
--      the id of each of its unfinished jobs and 1 if that has a terminal}
-- @include prelude ledger sessions
local id = ARGV[1]
local state, subject, facts = fields_of(id, 'state', 'subject', 'sessionFacts')
-- A finished job's record no longer says what kind it was.
if state == 'finished' then return {state, subject or '', '', {}} end
if not entry_of(id).isSession then return nil end
return {state or 'waiting', entry_of(id).subject, facts or '', redis.call('HGETALL', session_jobs_key(id))}
