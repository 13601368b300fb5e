-- Accepts a job, if it is new and there is room for it.
-- In:  id, subject, token id, job, the digest that its key compares, token, audit payload, JSON with
--      keyDigest, rank, memory, needs, expiresInMs, workspace, deletes, restores, restoresLost, reads, inputBytes, chunks,
--      blobs (each {its reference, 'blob', 'tree' or 'inline'}), transfers, isSession, discards, session, runsBeside,
--      hasTerminal, delayMs, tokenExpiresAt, tracked (see tracked.lua), willWait (the producer will wait for room),
--      fields (more names and values for its record) and fieldBytes (the size of those that can be long);
--      the inputs, if they are one chunk;
--      and 1 if the producer has just reported on the server
-- Out: {'accepted', the job's id, released jobs}, {'lost', the job's id} if it was accepted for a session that has ended,
--      {'conflict', the other job's id}, {'revoked'}, {'outlasts'} if its token would expire during its delay,
--      {'missing', the place in `blobs` of one that the subject does not have},
--      {'upload'} if there is room, and the chunks are to be sent before asking again,
--      {'report'} if report-server.lua is to be run before asking again,
--      or {'full', what is full, its bound, 1 if finishing and sealing what is there would not make room,
--      the size of the audit events that no notary is sealing, and perhaps 1 if the bound is the subject's own}
-- @include prelude audit ledger workspaces pools subject-queues release workspace-queues budget room blobs announce sessions subject-bounds usage tracking
local id, subject, token_id, job, job_digest, token, payload = unpack(ARGV, 1, 7)
local options = cjson.decode(ARGV[8])

-- A resent command.
if redis.call('EXISTS', job_key(id)) == 1 then return {'accepted', id, {}} end
if is_revoked(token_id) then return {'revoked'} end

local claim = options.keyDigest and prefix .. 'key:' .. options.keyDigest
if claim then
  local earlier, earlier_digest = string.match(redis.call('GET', claim) or '', '^(%S+) (%S+)$')
  if earlier then return earlier_digest == job_digest and {'accepted', earlier, {}} or {'conflict', earlier} end
end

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
local total_bytes = tracked_bytes + #job + #token + #options.needs + options.fieldBytes + RECORD_BYTES + options.inputBytes
local bytes = total_bytes - (is_reserved and options.inputBytes or 0)
local request = {id = id, subject = subject, payload = payload, willWait = options.willWait}

local quota_resets_at = over_quota_until(subject)
if quota_resets_at then
  audit_full(request)
  return {'full', 'cpuQuota', quota_resets_at, 1, 0}
end
if not is_server_known() and ARGV[10] ~= '1' then return {'report'} end
local lack = lack_of_room(request, bytes, is_reserved and options.inputBytes)
if lack then return lack end

local entry = {subject = subject, tokenId = token_id, keyDigest = options.keyDigest, bytes = total_bytes - tracked_bytes,
  isTracked = options.tracked and true, notBefore = options.delayMs and now + options.delayMs,
  memory = options.memory, needs = options.needs, workspace = options.workspace, deletes = options.deletes,
  restores = options.restores, restoresLost = options.restoresLost, isSession = options.isSession, runsBeside = options.runsBeside,
  discards = options.discards}
local is_new_workspace = entry.workspace and not (options.deletes or options.reads or workspace_of(entry))
if is_new_workspace and total_in(KEPT_WORKSPACES, subject) >= subject_bound(subject, 'workspacesPerSubject') then
  audit_full(request)
  return at_bound(subject, 'workspaces', 'workspacesPerSubject', true)
end

if options.isSession and redis.call('SCARD', sessions_key(subject)) >= subject_bound(subject, 'sessionsPerSubject') then
  audit_full(request)
  return at_bound(subject, 'sessions', 'sessionsPerSubject', true)
end
if options.session and find_session(options.session, subject) and not has_room_for_job(options.session) then
  if not options.willWait then audit_full(request) end
  return {'full', 'session', JOBS_PER_SESSION, 0, 0}
end

if options.chunks > 1 and not (is_reserved and redis.call('HLEN', input) == options.chunks) then
  if not is_reserved then count_inputs(subject, options.inputBytes) end
  redis.call('HSET', STAGED_BY, id, subject)
  redis.call('ZADD', STAGING, now + STAGED_FOR_MS, reservation)
  return {'upload'}
end

-- If this fails, it must do so before the job is stored. A job with a workspace, session or delay enters the ledger without a pool.
if not (entry.workspace or options.session or entry.notBefore) then pool_of(entry) end

local seq = audit('job.submitted', id, payload)
entry.position = digits(options.rank * RANK_SPAN + seq)
if is_reserved then end_reservation(reservation, id) end
if options.chunks == 1 then redis.call('HSET', input, 0, ARGV[9]) end
local fields = {'v', '1', 'state', 'waiting', 'subject', subject, 'job', job, 'token', token, 'submittedAt', NOW, unpack(options.fields)}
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
