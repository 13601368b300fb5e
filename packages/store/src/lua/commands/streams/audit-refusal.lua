-- Records that a job was refused before it reached admit.lua.
-- In:  nonce, subject, audit payload
-- @include audit
audit_refusal(ARGV[1], ARGV[2], nil, ARGV[3])
