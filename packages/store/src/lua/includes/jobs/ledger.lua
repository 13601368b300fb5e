-- The ledger lists every unfinished job apart from its record, so its place is freed even if the record is corrupt.
-- @include prelude

-- A sandbox is killed when its lease ends. This is for the kernel to get that done.
local KILL_MARGIN_MS = 1000

local known_entries = {}

local function entry_of(id)
  if not known_entries[id] then
    local json = redis.call('HGET', LEDGER, id)
    known_entries[id] = json and cjson.decode(json)
  end
  return known_entries[id] or {subject = fields_of(id, 'subject') or '', bytes = 0, position = '0', pool = 'any', isMissing = true}
end

local function save_entry(id, entry)
  if entry.isMissing then return end
  known_entries[id] = entry
  redis.call('HSET', LEDGER, id, cjson.encode(entry))
end

-- The record's state if the indexes agree with it, or else 'corrupt', 'newer', or false for no job at all.
local function checked_state(id, version, state)
  if is_newer(version) then return 'newer' end
  local leased = score_in(LEASES, id)
  if (state == 'waiting' and not leased) or (state == 'running' and leased) then return state end
  if leased or redis.call('HEXISTS', LEDGER, id) == 1 or score_in(OUTBOX, id) or score_in(DUE, id) then return 'corrupt' end
  if state == 'finished' then return state end
  return redis.call('EXISTS', job_key(id)) == 1 and 'corrupt'
end

-- The time from which any process may end the job without running it, or nil.
local function due_at(id, condition)
  if condition == 'waiting' then return score_in(DUE, id) end
  if condition ~= 'running' and condition ~= 'corrupt' then return nil end
  local lease_end = score_in(LEASES, id)
  if not lease_end then return 0 end
  -- After a restart or a failover, workers get a whole lease to bring the results that they could not store.
  local lease_ms = tonumber(fields_of(id, 'leaseMs') or 0) or 0
  return math.max(lease_end, counter('serverSince') + lease_ms) + KILL_MARGIN_MS
end

-- False if Redis may have restarted or filled up since a process last reported on it. See report-server.lua.
local function is_server_known() return math.abs(now - counter('serverReadAt')) <= 2000 end
