-- Frees the storage whose time is up: results, finished records, and room reserved for inputs that never came.
-- @include prelude budget retention usage
expire_results()
keep_within_bound()
uncount_expired_records()
forget_idle_subjects()
for _, reservation in ipairs(due_in(STAGING, now)) do unstage(reservation) end
