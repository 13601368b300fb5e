-- What each subject's jobs have used, in all and in the present period of its CPU quota.
-- @include prelude subject-bounds
local USAGE = prefix .. 'subject-usage'

-- The subjects whose jobs wait for their quota, by when its next period begins.
local QUOTA_WAITS = prefix .. 'subject-quota-waits'

local USAGE_BYTES = 500

local unsaved = {}
at_end(function() for subject, totals in pairs(unsaved) do save_json(USAGE, subject, totals) end end)

local function usage_of(subject) return unsaved[subject] or json_in(USAGE, subject) end

-- The CPU time that the subject has used in this period, its quota, and when the period ends. Nothing if it has no quota.
local function cpu_quota(subject, totals)
  local own = own_bounds(subject)
  if not own.cpuQuotaMs then return nil end
  totals = totals or usage_of(subject) or {}
  local period_end = now - now % own.quotaPeriodMs + own.quotaPeriodMs
  return totals.periodEnd == period_end and totals.periodCpuMs or 0, own.cpuQuotaMs, period_end
end

-- When the subject may run jobs again, if it has used up its quota.
local function over_quota_until(subject)
  local used, quota, period_end = cpu_quota(subject)
  return used and used >= quota and period_end or nil
end

local function add_usage(subject, jobs, cpu_ms, wall_ms, memory_mib_ms)
  local totals = usage_of(subject)
  if not totals then count('trackedBytes', USAGE_BYTES) end
  totals = totals or {since = now, jobs = 0, cpuMs = 0, wallMs = 0, memoryMibMs = 0}
  local used, _, period_end = cpu_quota(subject, totals)
  totals.periodEnd, totals.periodCpuMs, totals.usedAt = period_end, used and used + cpu_ms, now
  totals.jobs, totals.cpuMs = totals.jobs + jobs, totals.cpuMs + cpu_ms
  totals.wallMs, totals.memoryMibMs = totals.wallMs + wall_ms, totals.memoryMibMs + memory_mib_ms
  unsaved[subject] = totals
end
