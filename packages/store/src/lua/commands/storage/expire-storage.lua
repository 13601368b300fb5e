-- Frees the storage whose time is up: results, finished records, idle subjects' totals, and room reserved for inputs that never came.
-- @include prelude budget retention subject-bounds usage callbacks

-- Checks one page of subjects a minute, and forgets those that have run nothing for longer than the longest period.
-- Subjects that come and go could fill the budget sooner. Then every sweep checks a page, and the retention is long enough.
local function forget_idle_subjects()
  local KEPT_MS, SHARE_OF_BUDGET = 400 * 86400000, 1 / 16
  local is_crowded = redis.call('HLEN', USAGE) * USAGE_BYTES > bound('bytes') * SHARE_OF_BUDGET
  if not is_crowded and math.abs(now - counter('usageCheckedAt')) < 60000 then return end
  set_state('usageCheckedAt', now)
  local cursor, page = unpack(redis.call('HSCAN', USAGE, state_of('usageCursor') or '0', 'COUNT', 200))
  set_state('usageCursor', cursor)
  for subject, json in pairs(to_hash(page)) do
    local totals = cjson.decode(json)
    local has_quota_in_use = (totals.periodEnd or 0) > now
    if now - totals.usedAt > (is_crowded and bound('retentionMs') or KEPT_MS) and not has_quota_in_use then
      save_json(USAGE, subject)
      redis.call('HDEL', TURNS_TAKEN, subject)
      count('trackedBytes', -USAGE_BYTES)
      forget_unread_secret(subject)
    end
  end
end

expire_results()
keep_within_bound()
uncount_expired_records()
forget_idle_subjects()
for _, reservation in ipairs(due_in(STAGING, now)) do unstage(reservation) end
