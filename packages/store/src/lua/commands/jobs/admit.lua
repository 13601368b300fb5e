-- Accepts a job, if it is new and there is room for it.
-- In:  id, subject, token id, job, the digest that its key compares, token, audit payload, JSON with
--      keyDigest, rank, memory, needs, retries, expiresInMs, workspace, deletes, restores, restoresLost, reads, watched,
--      inputBytes, chunks, blobs (each {its reference, 'blob', 'tree' or 'inline'}), transfers, offloaded, readsStore,
--      isSession, discards, session, runsBeside, hasTerminal, grants (those of the token, for a job with live input),
--      delayMs, tokenExpiresAt, tracked (see tracked.lua), replyTo (the inbox that is to get its result),
--      traceparent, tracestate and willWait (the producer will wait for room); the inputs, if they are one chunk;
--      and 1 if the producer has just reported on the server
-- Out: {'accepted', the job's id, released jobs}, {'lost', the job's id} if it was accepted for a session that has ended,
--      {'conflict', the other job's id}, {'revoked'}, {'outlasts'} if its token would expire during its delay,
--      {'missing', the place in `blobs` of one that the subject does not have},
--      {'upload'} if there is room, and the chunks are to be sent before asking again,
--      {'report'} if report-server.lua is to be run before asking again,
--      or {'full', what is full, its bound, 1 if finishing and sealing what is there would not make room,
--      the size of the audit events that no notary is sealing, and perhaps 1 if the bound is the subject's own}
-- @include prelude audit ledger workspaces subject-queues release workspace-queues budget retention blobs announce sessions subject-bounds usage tracking
local id, subject, token_id, job, job_digest, token, payload = unpack(ARGV, 1, 7)
local options = cjson.decode(ARGV[8])
-- The rest of maxmemory is for the results of the jobs that have been accepted.
local MAXMEMORY_SHARE = 0.7

-- A resent command.
if redis.call('EXISTS', job_key(id)) == 1 then return {'accepted', id, {}} end
if is_revoked(token_id) then return {'revoked'} end

local claim = options.keyDigest and prefix .. 'key:' .. options.keyDigest
local earlier, earlier_digest = string.match(claim and redis.call('GET', claim) or '', '^(%S+) (%S+)$')
if earlier then return earlier_digest == job_digest and {'accepted', earlier, {}} or {'conflict', earlier} end

if options.delayMs and now + options.delayMs >= (options.tokenExpiresAt or math.huge) then return {'outlasts'} end

local held = {}
for at, wanted in ipairs(options.blobs or {}) do
  local blob = blob_of(subject, wanted[1])
  if not blob or (wanted[2] == 'tree' and not blob.isTree) then return {'missing', at} end
  held[wanted[1]] = wanted[2] == 'inline' and (held[wanted[1]] or 'inline') or options.transfers and 'transfer' or 'input'
end

local input = options.chunks > 0 and prefix .. 'input:' .. id
local reservation = options.chunks > 1 and id .. ' ' .. digits(options.inputBytes)
local is_reserved = reservation and score_in(STAGING, reservation)
local tracked_bytes = options.tracked and options.tracked.bytes or 0
local total_bytes = tracked_bytes + #job + #token + #(options.needs or '') + #(options.grants or '') + #(options.traceparent or '') + #(options.tracestate or '') + RECORD_BYTES + options.inputBytes
local bytes = total_bytes - (is_reserved and options.inputBytes or 0)
-- Without the keys before jobSha256, since "code" must come first for the event to be canonical.
local function refusal() return '{"code":"queue_full",' .. string.match(payload, '"jobSha256":.*') end

local quota_resets_at = over_quota_until(subject)
if quota_resets_at then
  audit_refusal(id, subject, id, refusal())
  return {'full', 'cpuQuota', quota_resets_at, 1, 0}
end

local function full(scope, bound_name, is_lasting)
  local is_own = own_bounds(subject)[bound_name]
  return {'full', scope, subject_bound(subject, bound_name), is_lasting and 1 or 0, 0, is_own and 1 or nil}
end

if not is_server_known() and ARGV[10] ~= '1' then return {'report'} end

local own_inputs = math.min(total_in(SUBJECT_INPUTS, subject), counter('inputBytes'))
local own_records = total_in(SUBJECT_RECORDS, subject)

-- What the job would not fit in, and its bound, if `freed` bytes were freed and the subject had `inputs` left.
-- `also_freed` is for memory that the budget does not count.
local function out_of_storage(freed, inputs, also_freed)
  local maxmemory = counter('maxmemory')
  local usable = maxmemory > 0 and maxmemory * MAXMEMORY_SHARE or math.huge
  local free_budget, free_memory = bound('bytes') - stored_bytes() + freed, usable - used_memory() + freed + (also_freed or 0)
  if bytes > free_budget then return 'bytes', bound('bytes') end
  if bytes > free_memory then return 'maxmemory', maxmemory end
  if is_reserved then return nil end
  -- Results will grow to their bound, so no share includes that room, unless the operator has given them over half.
  local own, budget = inputs + own_records, math.min(bound('bytes'), usable)
  local left_by_others = math.min(math.min(free_budget, free_memory) + own, budget - math.min(result_bound(), budget / 2))
  local share = math.floor(left_by_others * SUBJECT_SHARE)
  if own + bytes > share then return free_memory < free_budget and 'shareOfMemory' or 'share', share end
end

local scope, limit = out_of_storage(0, own_inputs)
-- Results that have been allowed over half of the budget give that part up to new jobs.
local over_half = counter('indexedBytes') - bound('bytes') / 2
if scope and over_half > 0 and not out_of_storage(over_half, own_inputs) then
  evict_results(bound('bytes') / 2, 0)
  scope, limit = out_of_storage(0, own_inputs)
end
if scope then
  local notary = redis.call('HMGET', prefix .. 'notary', 'heldUntil', 'problem')
  local is_sealing = (tonumber(notary[1]) or 0) > now and notary[2] == ''
  local unsealed = is_sealing and 0 or counter('auditBytes')
  local is_permanent = out_of_storage(counter('inputBytes') - (total_bytes - bytes) + counter('auditBytes') - unsealed, 0, counter('collectedBytes'))
  if unsealed > 0 and not out_of_storage(unsealed, own_inputs) then scope = 'notary' end
  -- One event a minute stands for them all, since events take the very room that is lacking.
  local nonce = string.find(scope, '^share') and 'share:' .. subject or 'storage'
  if is_permanent or not options.willWait then audit_once(nonce, RATE_WINDOW_MS, 'job.refused', id, refusal()) end
  return {'full', scope, limit, is_permanent and 1 or 0, unsealed}
end

for _, depth in ipairs({{'perSubject', total_in(WAITING, subject)}, {'perNamespace', counter('waiting')}}) do
  local name, waiting = unpack(depth)
  local most = subject_bound(subject, name)
  -- A producer that can wait leaves a tenth of the room to those that cannot.
  if options.willWait and waiting >= math.ceil(most * 0.9) then return full(name, name) end
  if waiting >= most then
    audit_refusal(id, subject, id, refusal())
    return full(name, name)
  end
end

local entry = {subject = subject, tokenId = token_id, keyDigest = options.keyDigest, bytes = total_bytes - tracked_bytes,
  isTracked = options.tracked and true, notBefore = options.delayMs and now + options.delayMs,
  memory = options.memory, needs = options.needs, workspace = options.workspace, deletes = options.deletes,
  restores = options.restores, restoresLost = options.restoresLost, isSession = options.isSession, runsBeside = options.runsBeside,
  discards = options.discards}
local is_new_workspace = entry.workspace and not (options.deletes or options.reads or workspace_of(entry))
if is_new_workspace and total_in(KEPT_WORKSPACES, subject) >= subject_bound(subject, 'workspacesPerSubject') then
  audit_refusal(id, subject, id, refusal())
  return full('workspaces', 'workspacesPerSubject', true)
end

if options.isSession and redis.call('SCARD', sessions_key(subject)) >= subject_bound(subject, 'sessionsPerSubject') then
  audit_refusal(id, subject, id, refusal())
  return full('sessions', 'sessionsPerSubject', true)
end
if options.session and find_session(options.session, subject) and not has_room_for_job(options.session) then
  if not options.willWait then audit_refusal(id, subject, id, refusal()) end
  return {'full', 'session', JOBS_PER_SESSION, 0, 0}
end

if options.chunks > 1 and not (is_reserved and redis.call('HLEN', input) == options.chunks) then
  if not is_reserved then count_inputs(subject, options.inputBytes) end
  redis.call('HSET', STAGED_BY, id, subject)
  redis.call('ZADD', STAGING, now + STAGED_FOR_MS, reservation)
  return {'upload'}
end

local seq = audit('job.submitted', id, payload)
entry.position = digits(options.rank * RANK_SPAN + seq)
if is_reserved then end_reservation(reservation, id) end
if options.chunks == 1 then redis.call('HSET', input, 0, ARGV[9]) end
local fields = {'v', '1', 'state', 'waiting', 'subject', subject, 'job', job, 'token', token, 'submittedAt', NOW, 'retries', digits(options.retries)}
for _, name in ipairs({'replyTo', 'offloaded', 'readsStore', 'watched', 'grants', 'traceparent', 'tracestate'}) do
  local value = options[name]
  if value then fields[#fields + 1], fields[#fields + 2] = name, value == true and '1' or value end
end
redis.call('HSET', job_key(id), unpack(fields))
if next(held) then hold_for_job(id, subject, held) end
if entry.workspace then save_entry(id, entry) end
count_inputs(subject, bytes - tracked_bytes)
if options.tracked then begin_tracking(id, subject, seq, options.tracked) end
if claim then redis.call('SET', claim, id .. ' ' .. job_digest) end
if options.expiresInMs then redis.call('ZADD', DUE, now + options.expiresInMs, id) end
count_waiting(id, subject, 1, entry.notBefore)
if is_new_workspace then save_workspace(entry, {usedAt = now}) end
if options.isSession then redis.call('SADD', sessions_key(subject), id) end
local session = options.session or session_to_run_beside(entry)
local is_short = #job < SHORT_JOB_BYTES
if session then return join_session(id, entry, session, options.hasTerminal, is_short and options.session) and {'accepted', id, {}} or {'lost', id} end
if entry.workspace then join_workspace_queue(id, entry, seq, release_at_once) else enqueue(id, entry, release_at_once) end
local released = release()
local is_handed_over = is_short and #released == 1 and released[1][1] == id and hand_over(id, fields)
return {'accepted', id, is_handed_over and {} or released}
