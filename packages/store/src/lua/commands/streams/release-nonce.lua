-- Shortens the life of a nonce's marker, whose command has been answered and will not be sent again.
-- In:  the nonce
-- @include prelude audit
return redis.call('PEXPIRE', prefix .. 'once:' .. ARGV[1], IN_FLIGHT_MS)
