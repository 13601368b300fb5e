-- Whether there is room for a new job. Where there is none, these audit that, and return what admit.lua replies.
-- A request has id, subject, the payload of its job.submitted event, and willWait if its producer will wait for room.
-- @include prelude audit budget retention subject-bounds subject-queues

-- Without the keys before jobSha256, since "code" must come first for the event to be canonical.
local function refusal_of(request) return '{"code":"queue_full",' .. string.match(request.payload, '"jobSha256":.*') end

local function audit_full(request) audit_refusal(request.id, request.subject, request.id, refusal_of(request)) end

local function at_bound(subject, scope, bound_name, is_lasting)
  local is_own = own_bounds(subject)[bound_name]
  return {'full', scope, subject_bound(subject, bound_name), is_lasting and 1 or 0, 0, is_own and 1 or nil}
end

-- What `bytes` more would not fit in, and its bound, if `freed` bytes were freed and the subject held `own`.
-- Without `own`, its share is not looked at. `also_freed` is for memory that the budget does not count.
local function out_of_storage(bytes, own, freed, also_freed)
  local usable, stored = usable_memory(), stored_bytes()
  local free_budget, free_memory = bound('bytes') - stored + freed, usable - used_memory(stored) + freed + (also_freed or 0)
  if bytes > free_budget then return 'bytes', bound('bytes') end
  if bytes > free_memory then return 'maxmemory', counter('maxmemory') end
  if not own then return nil end
  -- Results will grow to their bound, so no share includes that room, unless the operator has given them over half.
  local budget = math.min(bound('bytes'), usable)
  local left_by_others = math.min(math.min(free_budget, free_memory) + own, budget - math.min(result_bound(), budget / 2))
  local share = math.floor(left_by_others * SUBJECT_SHARE)
  if own + bytes > share then return free_memory < free_budget and 'shareOfMemory' or 'share', share end
end

-- `reserved` is how many more of the job's bytes have been counted already, if any have.
local function lack_of_storage(request, bytes, reserved)
  local subject = request.subject
  local records = not reserved and total_in(SUBJECT_RECORDS, subject)
  local own = records and records + math.min(total_in(SUBJECT_INPUTS, subject), counter('inputBytes'))
  local scope, limit = out_of_storage(bytes, own, 0)
  if not scope then return nil end
  -- Results that have been allowed over half of the budget give that part up to new jobs.
  local over_half = counter('indexedBytes') - bound('bytes') / 2
  if over_half > 0 and not out_of_storage(bytes, own, over_half) then
    evict_results(bound('bytes') / 2, 0)
    scope, limit = out_of_storage(bytes, own, 0)
    if not scope then return nil end
  end

  local notary = redis.call('HMGET', prefix .. 'notary', 'heldUntil', 'problem')
  local is_sealing = (tonumber(notary[1]) or 0) > now and notary[2] == ''
  local unsealed = is_sealing and 0 or counter('auditBytes')
  local passing = counter('inputBytes') - (reserved or 0) + counter('auditBytes') - unsealed
  local is_permanent = out_of_storage(bytes, records, passing, counter('collectedBytes'))
  if unsealed > 0 and not out_of_storage(bytes, own, unsealed) then scope = 'notary' end
  -- One event a minute stands for them all, since events take the very room that is lacking.
  local nonce = string.find(scope, '^share') and 'share:' .. subject or 'storage'
  if is_permanent or not request.willWait then audit_once(nonce, RATE_WINDOW_MS, 'job.refused', request.id, refusal_of(request)) end
  return {'full', scope, limit, is_permanent and 1 or 0, unsealed}
end

local function lack_of_depth(request, bound_name, waiting)
  local most = subject_bound(request.subject, bound_name)
  -- A producer that can wait leaves a tenth of the room to those that cannot.
  if waiting < (request.willWait and math.ceil(most * 0.9) or most) then return nil end
  if not request.willWait then audit_full(request) end
  return at_bound(request.subject, bound_name, bound_name)
end

local function lack_of_room(request, bytes, reserved)
  return lack_of_storage(request, bytes, reserved)
    or lack_of_depth(request, 'perSubject', total_in(WAITING, request.subject))
    or lack_of_depth(request, 'perNamespace', counter('waiting'))
end
