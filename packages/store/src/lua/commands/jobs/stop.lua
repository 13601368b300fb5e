-- Marks a job to be ended: by its worker if it is running, and by anyone if it is waiting.
-- In:  id, 'cancelled', 'revoked', or 'closed' for a session, and unless it is revoked an audit payload
-- @include stopping
stop_job(unpack(ARGV))
