-- Unread live input, and the live output of jobs in sessions, are not bounded by the fleet's slots. So each subject has
-- a share of the byte budget for them. A job's record has its own part, as heldInput and heldOutput.
-- @include prelude
local LIVE_BYTES, LIVE_SHARE = prefix .. 'live:held:subjects', 1 / 16

local function live_input_key(id) return prefix .. 'live:input:' .. id end

local function fits_live_share(subject, more)
  return total_in(LIVE_BYTES, subject) + more <= bound('bytes') * LIVE_SHARE
end

local function hold_live_bytes(id, subject, field, before, bytes)
  if bytes == before then return end
  redis.call('HSET', job_key(id), field, digits(bytes))
  add_to(LIVE_BYTES, subject, bytes - before)
end

local function release_live_bytes(id, subject, input_seq, held_input, held_output)
  local held = (tonumber(held_input) or 0) + (tonumber(held_output) or 0)
  if held > 0 then add_to(LIVE_BYTES, subject, -held) end
  if input_seq then redis.call('UNLINK', live_input_key(id)) end
end
