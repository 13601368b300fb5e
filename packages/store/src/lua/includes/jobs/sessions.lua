-- A session is a job that gives its slot back when it starts. The jobs in it take none either: each can run on one
-- worker only, which is told of it on a channel of its own.
-- In the ledger, a session has isSession; a job in one has session; and both have host, the worker, once it has started.
-- @include prelude ledger describe workspaces subject-queues release workspace-queues announce
local IN_SESSION = 'session'
local RANK_SPAN = 2 ^ 48

-- A subject's unfinished sessions, and a session's unfinished jobs, each with 1 if it has a terminal.
local function sessions_key(subject) return prefix .. 'session:of:' .. subject end
local function session_jobs_key(id) return prefix .. 'session:jobs:' .. id end

-- For a short job the message brings the record, which spares the worker a round trip.
local function send_to_host(id, entry, host, is_short)
  entry.host, entry.pool = host, IN_SESSION
  save_entry(id, entry)
  redis.call('ZADD', OUTBOX, NOW, id)
  redis.call('SADD', UNSLOTTED, id)
  tell_worker(host, 'take', is_short and with_record(id, describe(id, host)) or id)
end

local function has_room_for_job(session_id) return redis.call('HLEN', session_jobs_key(session_id)) < JOBS_PER_SESSION end

-- Another subject's session is as good as none.
local function find_session(session_id, subject)
  local session = entry_of(session_id)
  return session.isSession and session.subject == subject and not fields_of(session_id, 'stop') and session or nil
end

local function join_session(id, entry, session_id, has_terminal, is_short)
  local session = find_session(session_id, entry.subject)
  entry.session = session_id
  save_entry(id, entry)
  redis.call('HSET', job_key(id), 'session', session_id)
  if not session then return fail_waiting_job(id, entry, 'session_lost') end
  redis.call('HSET', session_jobs_key(session_id), id, has_terminal and 1 or 0)
  if session.host then send_to_host(id, entry, session.host, is_short) end
  return true
end

-- The open session that has the job's workspace, if the job is an operation that need not wait for it to end.
local function session_to_run_beside(entry)
  local first = entry.runsBeside and (workspace_of(entry) or {}).node and first_in(workspace_queue(entry))
  local session = first and find_session(first, entry.subject)
  return session and session.host and has_room_for_job(first) and first or nil
end

local function begin_session(id, entry, worker)
  deactivate(id, entry)
  entry.host = worker
  save_entry(id, entry)
  redis.call('SADD', UNSLOTTED, id)
  for _, job in ipairs(redis.call('HKEYS', session_jobs_key(id))) do send_to_host(job, entry_of(job), worker) end
  for _, job in ipairs(entry.workspace and redis.call('ZRANGE', workspace_queue(entry), 1, -1) or {}) do
    if session_to_run_beside(entry_of(job)) then
      redis.call('ZREM', workspace_queue(entry), job)
      join_session(job, entry_of(job), id)
    end
  end
end

local function leave_session(id, entry)
  redis.call('SREM', UNSLOTTED, id)
  redis.call('HDEL', session_jobs_key(entry.session), id)
end

-- Its jobs that have not started never will. An operation on its workspace goes back to that workspace's queue.
local function end_session(id, entry)
  redis.call('SREM', UNSLOTTED, id)
  redis.call('SREM', sessions_key(entry.subject), id)
  for _, job in ipairs(redis.call('HKEYS', session_jobs_key(id))) do
    local waiting = not score_in(LEASES, job) and entry_of(job)
    if waiting then
      redis.call('ZREM', OUTBOX, job)
      redis.call('SREM', UNSLOTTED, job)
    end
    if waiting and waiting.workspace then
      waiting.session, waiting.host, waiting.pool = nil, nil, nil
      save_entry(job, waiting)
      redis.pcall('HDEL', job_key(job), 'session')
      join_workspace_queue(job, waiting, digits(tonumber(waiting.position) % RANK_SPAN))
    elseif waiting then
      fail_waiting_job(job, waiting, 'session_lost')
    end
  end
  redis.call('UNLINK', session_jobs_key(id))
end
