-- Renews the notary's lease, stores how far it has sealed, and returns the state of the audit stream.
-- In:  who it is, its lease in ms (0 to leave), and JSON with any of
--      problem   why it has stopped signing
--      sealed    checkpoint, size, bytes (of all sealed events), trimThrough, and starts: the hashes that stand for
--                the trimmed events and for all of them, with which a notary that has lost its archive can go on
--      repair    id, size and the payload of the event that records a break
-- Out: nil if another notary has the lease; or {last seq, the stream's length, the seq that it has been trimmed
--      through, the published checkpoint, the seq of the latest break, the published starts}
-- @include prelude audit
local holder, lease_ms, update = ARGV[1], tonumber(ARGV[2]), cjson.decode(ARGV[3])
local NOTARY, ASIDE = prefix .. 'notary', prefix .. 'audit-aside'
-- More than this many missing events are taken for a counter that has been tampered with.
local MOST_MISSING = 1000000

local function stored_number(name) return number_in(NOTARY, name) or 0 end
local function length()
  local reply = redis.pcall('XLEN', AUDIT)
  return type(reply) == 'number' and reply or -1
end

local function publish(sealed)
  -- An archive that has been made again counts its bytes from a later event.
  local unsealed = math.max(counter('auditBytes') - math.max(sealed.bytes - stored_number('bytes'), 0), 0)
  set_state('auditBytes', sealed.size == counter('auditSeq') and 0 or digits(unsealed))
  redis.call('HSET', NOTARY, 'checkpoint', sealed.checkpoint, 'size', digits(sealed.size), 'bytes', digits(sealed.bytes),
    'starts', sealed.starts or '')
  if sealed.size >= stored_number('brokenAt') then redis.call('UNLINK', ASIDE) end
  if sealed.trimThrough <= stored_number('trimmed') then return end
  redis.call('XTRIM', AUDIT, 'MINID', digits(sealed.trimThrough + 1))
  redis.call('HSET', NOTARY, 'trimmed', digits(sealed.trimThrough))
end

-- Sets the damaged stream aside, and starts a new one beyond every seq that anyone can have read.
local function repair(options)
  local newest = length() > 0 and redis.call('XREVRANGE', AUDIT, '+', '-', 'COUNT', 1)[1]
  local top = math.max(options.size, counter('auditSeq'), newest and tonumber(string.match(newest[1], '^%d+')) or 0)
  if top - options.size - length() > MOST_MISSING then top = options.size end
  redis.call('UNLINK', ASIDE)
  if newest then redis.call('RENAME', AUDIT, ASIDE) else redis.call('UNLINK', AUDIT) end
  set_state('auditSeq', top)
  redis.call('HSET', NOTARY, 'trimmed', digits(top), 'breakId', options.id, 'brokenAt', audit('audit.break', nil, options.payload))
end

local is_from_another = (redis.call('HGET', NOTARY, 'holder') or holder) ~= holder
if is_from_another and stored_number('heldUntil') > now then return nil end
-- It must first see what the other has signed.
if is_from_another then update.sealed, update.repair = nil, nil end
redis.call('HSET', NOTARY, 'holder', holder, 'heldUntil', digits(now + lease_ms), 'problem', update.problem or '')
-- Redis may have been rolled back since the notary last looked, and must not then be trimmed.
if update.sealed and update.sealed.size <= counter('auditSeq') then publish(update.sealed) end
if update.repair and redis.call('HGET', NOTARY, 'breakId') ~= update.repair.id then repair(update.repair) end
return {counter('auditSeq'), length(), stored_number('trimmed'), redis.call('HGET', NOTARY, 'checkpoint'), stored_number('brokenAt'),
  redis.call('HGET', NOTARY, 'starts')}
