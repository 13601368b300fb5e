-- The namespace's byte budget, and how much of it each subject holds.
-- @include prelude
local SUBJECT_INPUTS, SUBJECT_RECORDS = prefix .. 'subject-inputs', prefix .. 'subject-records'

-- Room that is reserved for inputs on their way in, as "ID BYTES", and whose each is.
local STAGING, STAGED_BY, STAGED_FOR_MS = prefix .. 'staging', prefix .. 'staged-by', 60000

-- The subject's running jobs that have sent files, in the order that they began to. Each record has `collected`.
local function collecting_key(subject) return prefix .. 'subject-files:' .. subject end

local function count_inputs(subject, bytes)
  count('inputBytes', bytes)
  if subject then add_to(SUBJECT_INPUTS, subject, bytes) end
end

local function end_reservation(reservation, id)
  redis.call('ZREM', STAGING, reservation)
  redis.call('HDEL', STAGED_BY, id)
end

local function unstage(reservation)
  local id, bytes = string.match(reservation, '^(%S+) (%d+)$')
  count_inputs(redis.call('HGET', STAGED_BY, id), -bytes)
  end_reservation(reservation, id)
  redis.call('UNLINK', prefix .. 'input:' .. id)
end

-- 'resultBytes' is for results that an earlier version stored, until a sweep has indexed them.
local function stored_bytes()
  return counter('inputBytes') + counter('indexedBytes') + counter('resultBytes') + counter('evictedBytes')
    + counter('auditBytes') + counter('blobIndexBytes') + counter('trackedBytes')
    + (counter('records') + counter('workspaces')) * RECORD_BYTES
end

-- Redis's memory at the last reading (see report-server.lua), and what has been stored or freed since.
-- 'collectedBytes' is for the files of running jobs, which enter the budget only with their results.
local function used_memory(stored) return stored + counter('collectedBytes') + counter('uncountedBytes') end

-- The rest of maxmemory is for the results of the jobs that have been accepted.
local function usable_memory()
  local SHARE_FOR_NEW_JOBS, maxmemory = 0.7, counter('maxmemory')
  return maxmemory > 0 and maxmemory * SHARE_FOR_NEW_JOBS or math.huge
end

-- On a Redis with a small maxmemory, results must not take the room that new jobs need.
local function result_bound()
  local maxmemory = counter('maxmemory')
  return math.min(bound('resultBytes'), maxmemory > 0 and math.floor(maxmemory * RESULTS_SHARE) or math.huge)
end
