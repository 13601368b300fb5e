-- Callbacks wait in a queue for each subject and receiver, by when they are due. Only a few of each queue are released
-- to BullMQ at once, so a receiver that hangs holds up no other. A released callback has a lease, and comes back if that ends.
-- A tracked job's callback has request (as JSON), receiver, state, attempts, and perhaps sender and problem.
-- @include prelude audit tracked
local CALLBACK_LEASES, CALLBACK_SUBJECTS = prefix .. 'subject-callback-leases', prefix .. 'subject-callback-turns'
local CALLBACK_SECRETS, SECRET_BYTES = prefix .. 'subject-callback-secrets', 300
local PER_RECEIVER, PER_SUBJECT, UNCLAIMED_MS = 8, 64, 5000

local function callback_queue(subject, receiver) return prefix .. 'subject-callbacks:' .. redis.sha1hex(receiver) .. ':' .. subject end
-- A subject's receivers, by when their first callback is due; and the receiver of each callback that is released.
local function receivers_key(subject) return prefix .. 'subject-receivers:' .. subject end
local function sending_key(subject) return prefix .. 'subject-sending:' .. subject end

-- Gives `member` the score of the first member of `source`, or removes it.
local function follow_first(key, member, source)
  local at = redis.call('ZRANGE', source, 0, 0, 'WITHSCORES')[2]
  if at then redis.call('ZADD', key, at, member) else redis.call('ZREM', key, member) end
end

local function update_receiver(subject, receiver) follow_first(receivers_key(subject), receiver, callback_queue(subject, receiver)) end

-- Adds an {id, pool} to `released` for each callback that may be sent now.
-- A receiver or a subject that is at its cap drops out until one of its callbacks is settled.
local function release_callbacks(subject, released)
  local receivers, busy = redis.call('HVALS', sending_key(subject)), {}
  for _, receiver in ipairs(receivers) do busy[receiver] = (busy[receiver] or 0) + 1 end
  local total = #receivers
  while total < PER_SUBJECT do
    local receiver = due_in(receivers_key(subject), now, 1)[1]
    if not receiver then
      follow_first(CALLBACK_SUBJECTS, subject, receivers_key(subject))
      return released
    elseif (busy[receiver] or 0) >= PER_RECEIVER then
      redis.call('ZREM', receivers_key(subject), receiver)
    else
      local id = redis.call('ZPOPMIN', callback_queue(subject, receiver))[1]
      update_receiver(subject, receiver)
      if id then
        redis.call('HSET', sending_key(subject), id, receiver)
        redis.call('ZADD', CALLBACK_LEASES, now + UNCLAIMED_MS, id)
        busy[receiver], total, released[#released + 1] = (busy[receiver] or 0) + 1, total + 1, {id, CALLBACK_POOL}
      end
    end
  end
  redis.call('ZREM', CALLBACK_SUBJECTS, subject)
  return released
end

-- Ends any lease, and queues the callback for `at`, or with no `at` takes it out of its queue. The caller then releases.
local function schedule_callback(id, job, at)
  local queue = callback_queue(job.subject, job.callback.receiver)
  redis.call('ZREM', CALLBACK_LEASES, id)
  redis.call('HDEL', sending_key(job.subject), id)
  if at then redis.call('ZADD', queue, digits(at), id) else redis.call('ZREM', queue, id) end
  update_receiver(job.subject, job.callback.receiver)
  job.callback.sender = nil
  save_tracked(id, job)
end

-- `ending` is 'delivered', 'retrying' or 'failed'.
local function settle_callback(id, job, ending, problem, delay_ms)
  local callback = job.callback
  audit('callback.' .. ending, id, '{"attempt":' .. callback.attempts .. ',"problem":' .. (problem and json_string(problem) or 'null')
    .. ',"receiver":' .. json_string(callback.receiver) .. ',"subject":' .. json_string(job.subject) .. '}')
  callback.problem = problem
  if ending == 'retrying' then return schedule_callback(id, job, now + delay_ms) end
  callback.state, callback.request = ending, nil
  count('callbacksPending', -1)
  count(ending == 'failed' and 'callbacksFailed' or 'callbacksDelivered', 1)
  schedule_callback(id, job)
end

-- {secret, perhaps previous and previousUntil, and isUnread until the subject has asked for it}, or nil.
local function secrets_of(subject)
  local json = redis.call('HGET', CALLBACK_SECRETS, subject)
  return json and cjson.decode(json) or nil
end

local function save_secrets(subject, secrets)
  count('trackedBytes', SECRET_BYTES * redis.call('HSET', CALLBACK_SECRETS, subject, cjson.encode(secrets)))
  return secrets
end

-- No receiver can depend on a secret that nobody has read.
local function forget_unread_secret(subject)
  if not (secrets_of(subject) or {}).isUnread then return end
  redis.call('HDEL', CALLBACK_SECRETS, subject)
  count('trackedBytes', -SECRET_BYTES)
end
