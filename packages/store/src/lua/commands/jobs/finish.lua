-- Ends an attempt, or a job that is not running: with the job's one result, or by queueing it again.
-- In:  id, result, its metadata or '', audit payload, and JSON with
--      how       'ran'; 'lost', once its lease has run out; 'unstarted'; or 'corrupt'
--      attemptId for the first two, and attempt: how many starts the result knows of
--      outcome   and summary: more fields for the record, which can outlast the result
--      ok        as in the result, and usage: {CPU time, wall-clock time, memory time}
--      deniedBy  optional: the worker that denies the job, which must still be in the job's pool
--      cause     optional: the kind and payload of an event to go before the result's
--      retry     optional: delayMs and an audit payload, to be used in place of the result
--      fileBytes the size of the files that it collected
--      canShrink true if the result has output or files, without which it could be sent again
--      workspaceOutcome optional: 'missing' if the job found no workspace, or 'made' if that is on its node's disk
--      workspaceBytes optional: what its workspace takes now
--      nextFor   optional: the worker, if it wants the job that gets this one's slot
--      unsent    true if the worker has output that it has not passed on
-- Out: {'finished' or 'retrying', released jobs, and perhaps {the id, the description} of the worker's next job};
--      {'watched', {}} if that output must be sent first; {'too_large', {}, the most that a result may take};
--      or nil if the job is not the caller's to finish
-- @include prelude audit ledger pools subject-queues release next-jobs workspace-queues budget retention blobs sessions live-bytes usage tracking
local id, result, metadata, payload = unpack(ARGV, 1, 4)
local options = cjson.decode(ARGV[5])
-- Redis drops a subscriber that falls far behind.
local SHORT_RESULT_BYTES = 8192
local version, state, holder, attempts, stop, watched, live_bytes, collected, holds_blobs, input_seq, held_input, held_output,
  jobs_cpu_ms, reply_to = fields_of(id, 'v', 'state', 'attemptId', 'attempts', 'stop', 'watched', 'liveBytes', 'collected',
  'holdsBlobs', 'inputSeq', 'heldInput', 'heldOutput', 'jobsCpuMs', 'replyTo')
local condition = checked_state(id, version, state)

local function is_callers()
  if options.how == 'unstarted' then return condition == 'waiting' and (tonumber(attempts) or 0) == options.attempt end
  local matches = options.how == 'corrupt' and condition == 'corrupt' or condition == 'running' and holder == options.attemptId
  if options.how == 'ran' or not matches then return matches end
  return due_at(id, condition) <= now
end
if not is_callers() or (options.deniedBy and not may_take(options.deniedBy, entry_of(id))) then return nil end
if watched and options.unsent then return {'watched', {}} end

local entry = entry_of(id)
local function remove_from_queues()
  redis.call('ZREM', LEASES, id)
  if collected then
    count('collectedBytes', -(tonumber(collected) or 0))
    redis.call('ZREM', collecting_key(entry.subject), id)
  end
  if condition ~= 'running' then
    for _, key in ipairs({OUTBOX, DUE, BACKOFF}) do redis.call('ZREM', key, id) end
    if entry.pool then dequeue(id, entry.pool, entry.subject) end
    count_waiting(id, entry.subject, -1)
  end
  free_place(id, entry.subject)
  release_live_bytes(id, entry.subject, input_seq, held_input, held_output)
  if entry.session then leave_session(id, entry) end
  if entry.isSession then end_session(id, entry) end
end

-- A session's result has the usage of all its processes. Its jobs' CPU time counts as they end, so that a quota holds.
local function count_usage(jobs)
  local cpu_ms, wall_ms, memory_mib_ms = unpack(options.usage)
  if entry.session then
    cpu_ms, wall_ms, memory_mib_ms = score_in(LEASES, entry.session) and cpu_ms or 0, 0, 0
    if cpu_ms > 0 then redis.pcall('HINCRBY', job_key(entry.session), 'jobsCpuMs', cpu_ms) end
  end
  add_usage(entry.subject, jobs, math.max(cpu_ms - (tonumber(jobs_cpu_ms) or 0), 0), wall_ms, memory_mib_ms)
end

-- An operation that ran beside a session has no place in its workspace's queue to go back to.
if options.retry and not stop and not entry.session then
  audit('job.retrying', id, options.retry.payload)
  count_usage(0)
  redis.call('UNLINK', prefix .. 'files:' .. id)
  redis.call('HDEL', job_key(id), 'collected', 'heldInput', 'heldOutput', 'freedInput')
  remove_from_queues()
  redis.call('HSET', job_key(id), 'state', 'waiting')
  redis.call('ZADD', BACKOFF, now + options.retry.delayMs, id)
  count_waiting(id, entry.subject, 1)
  pass_slot_on(id, entry.worker)
  return with_next_jobs({'retrying', {}})
end

local bytes = #result + #metadata + options.fileBytes
if options.canShrink and bytes > result_bound() then return {'too_large', {}, result_bound()} end

check_result_keys()
if options.cause then audit(options.cause.kind, id, options.cause.payload) end
-- A session that never opened leaves the files as they were.
local discards = entry.discards and stop ~= 'closed' and fields_of(id, 'sessionFacts')
if discards then audit_workspace('workspace.deleted', entry, 'session_ended') end
local deletes = discards or entry.deletes and options.outcome == 'exited'
audit('job.finished', id, payload)
local result_entry = keep_result(id, entry.subject, result, metadata, bytes + keep_live_output(id, tonumber(live_bytes) or 0, bytes))

if condition == 'corrupt' and not live_bytes then redis.call('UNLINK', prefix .. 'live:' .. id) end
if condition == 'corrupt' and redis.call('EXISTS', job_key(id)) == 1 then
  local aside = prefix .. 'corrupt:' .. id
  redis.pcall('HDEL', job_key(id), 'token')
  redis.call('RENAME', job_key(id), aside)
  redis.call('PEXPIRE', aside, bound('retentionMs'))
end
-- Written anew, which drops the job and its token, and lets Redis store it in its compact form.
redis.call('UNLINK', job_key(id), prefix .. 'input:' .. id, options.fileBytes == 0 and prefix .. 'files:' .. id or job_key(id))
redis.call('HSET', job_key(id), 'v', '1', 'state', 'finished', 'subject', entry.subject, 'resultEntry', result_entry,
  'outcome', options.outcome, unpack(options.summary))
keep_record(id, entry.keyDigest)
keep_within_bound()
redis.call('HDEL', LEDGER, id)
known_entries[id] = nil
if holds_blobs then redis.call('ZADD', HOLD_CHECKS, 0, 'job:' .. id) end
count_inputs(entry.subject, -entry.bytes)
add_to(prefix .. 'outcomes', options.outcome, 1)
count_usage(1)
remove_from_queues()
if entry.workspace then leave_workspace_queue(id, entry, deletes and 'deleted' or options.workspaceOutcome, options.workspaceBytes) end
if reply_to and #result <= SHORT_RESULT_BYTES then redis.call('PUBLISH', prefix .. 'finished:to:' .. reply_to, id .. ' ' .. result) end
redis.call('PUBLISH', prefix .. 'finished:' .. entry.subject, id)

pass_slot_on(id, entry.worker)
local callbacks = entry.isTracked and end_tracking(id, options.outcome, options.ok, {}) or {}
return with_next_jobs({'finished', callbacks}, options.nextFor)
