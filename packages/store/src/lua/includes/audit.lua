-- Appends events to the audit stream.
-- @include prelude

-- As canonical JSON has it. cjson would escape each slash.
local function json_string(text) return (string.gsub(cjson.encode(text), '\\/', '/')) end

-- Redis's Lua has no date library. Counting years from March puts each leap day at a year's end.
local function iso_time(ms)
  local floor = math.floor
  local days = floor(ms / 86400000) + 719468
  local day_of_era = days % 146097
  local year_of_era = floor((day_of_era - floor(day_of_era / 1460) + floor(day_of_era / 36524) - floor(day_of_era / 146096)) / 365)
  local day_of_year = day_of_era - (365 * year_of_era + floor(year_of_era / 4) - floor(year_of_era / 100))
  local months_from_march = floor((5 * day_of_year + 2) / 153)
  local month = (months_from_march + 2) % 12 + 1
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ',
    floor(days / 146097) * 400 + year_of_era + (month <= 2 and 1 or 0), month,
    day_of_year - floor((153 * months_from_march + 2) / 5) + 1,
    floor(ms / 3600000) % 24, floor(ms / 60000) % 60, floor(ms / 1000) % 60, ms % 1000)
end

local known_time
local function iso_now()
  known_time = known_time or iso_time(now)
  return known_time
end

-- `payload` is canonical JSON and the keys here are in order, so the event is canonical too.
-- The counter moves only after the event is stored, so a failed write leaves no gap.
local function audit(kind, id, payload)
  local seq = digits(counter('auditSeq') + 1)
  local event = '{"jobId":' .. (id and cjson.encode(id) or 'null') .. ',"kind":"' .. kind .. '","payload":' .. payload
    .. ',"seq":' .. seq .. ',"time":"' .. iso_now() .. '","v":1}'
  redis.call('XADD', AUDIT, seq .. '-0', 'event', event)
  count('auditSeq', 1)
  count('auditBytes', #event)
  return seq
end

-- How long a copy of a command may still arrive, from a producer, which soon gives up, and from a worker, which does not.
local IN_FLIGHT_MS, LONGEST_OUTAGE_MS = 60000, 3600000
local RATE_WINDOW_MS = 60000

-- For an event that changes no state, so that only its nonce can show that a command has been sent twice.
local function audit_once(nonce, remembered_ms, kind, id, payload)
  local marker = prefix .. 'once:' .. nonce
  if redis.call('EXISTS', marker) == 1 then return end
  audit(kind, id, payload)
  redis.call('SET', marker, 1, 'PX', remembered_ms)
end

-- Counts one of a subject's events of some kind. Returns nothing if that is one too many for this minute, and
-- otherwise how many have been too many since the last one that was not.
local function within_rate(kind, subject)
  local key, minute = prefix .. 'once:rate:' .. kind .. ':' .. subject, math.floor(now / RATE_WINDOW_MS)
  local rate = cjson.decode(redis.call('GET', key) or '{"excess":0}')
  local events, excess = (rate.minute == minute and rate.events or 0) + 1, rate.excess
  local is_allowed = events <= EVENTS_PER_MINUTE
  redis.call('SET', key, cjson.encode({minute = minute, events = events, excess = is_allowed and 0 or excess + 1}),
    'PX', is_allowed and RATE_WINDOW_MS or math.max(bound('retentionMs'), RATE_WINDOW_MS))
  return is_allowed and excess or nil
end

-- The keys of `payload` all sort before "unrecorded".
local function audit_refusal(nonce, subject, id, payload)
  if redis.call('EXISTS', prefix .. 'once:' .. nonce) == 1 then return end
  local unrecorded = within_rate('refusals', subject)
  if not unrecorded then return end
  if unrecorded > 0 then payload = string.sub(payload, 1, -2) .. ',"unrecorded":' .. digits(unrecorded) .. '}' end
  audit_once(nonce, IN_FLIGHT_MS, 'job.refused', id, payload)
end
