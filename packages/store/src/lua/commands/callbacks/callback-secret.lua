-- Reads or replaces the secret that signs a subject's callbacks. The one that is replaced signs too, for a day.
-- In:  subject, a new secret, and an audit payload if that is to replace the present one
-- Out: the secret, or nil if it has been replaced too often
-- @include prelude audit callbacks
local subject, candidate, payload = unpack(ARGV)
local present = secrets_of(subject, candidate).secret
if not payload or present == candidate then return present end
if not within_rate('rotations', subject) then return nil end
audit('callback.secret_rotated', nil, payload)
redis.call('HSET', CALLBACK_SECRETS, subject, cjson.encode({secret = candidate, previous = present, previousUntil = now + 86400000}))
return candidate
