-- In:  subject
-- Out: JSON with its totals, its present jobs and bytes, its bounds, and any CPU quota
-- @include prelude budget retention blob-storage subject-queues release subject-bounds usage
local subject = ARGV[1]
local limits = {weight = own_bounds(subject).weight}
for _, name in ipairs({'perSubject', 'runningPerSubject', 'workspacesPerSubject', 'sessionsPerSubject', 'blobBytes'}) do
  if subject_bound(subject, name) < math.huge then limits[name] = subject_bound(subject, name) end
end
local used_ms, limit_ms, period_end = cpu_quota(subject)
return cjson.encode({
  totals = usage_of(subject),
  waiting = total_in(WAITING, subject),
  running = #redis.call('ZINTER', 2, LEASES, active_key(subject)),
  storedBytes = {inputs = total_in(SUBJECT_INPUTS, subject), results = score_in(HOLDERS, subject) or 0,
    records = total_in(SUBJECT_RECORDS, subject), blobs = total_in(BLOB_BYTES, subject)},
  limits = limits,
  quota = used_ms and {usedMs = used_ms, limitMs = limit_ms, periodMs = own_bounds(subject).quotaPeriodMs, resetsAt = period_end},
})
