-- Reads or replaces the secret that signs a subject's callbacks. The one that is replaced signs too, for a day.
-- In:  subject, a new secret, and an audit payload if that is to replace the present one
-- Out: the secret, or nil if it has been replaced too often
-- @include prelude audit callbacks
local subject, candidate, payload = unpack(ARGV)
local present = secrets_of(subject) or {isUnread = true}
if not payload then
  return present.isUnread and save_secrets(subject, {secret = present.secret or candidate}).secret or present.secret
end
-- A resent command.
if present.secret == candidate then return candidate end
if not within_rate('rotations', subject) then return nil end
audit('callback.secret_rotated', nil, payload)
return save_secrets(subject, {secret = candidate, previous = present.secret, previousUntil = now + 86400000}).secret
