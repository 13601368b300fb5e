-- Adds one message to a job's live input.
-- In:  id, the sender's subject and token id, 1 if that token is known to cover the job's, the message's kind, its value,
--      what it counts for in bytes, the writer and its count of messages or '' and 0, and an audit payload
-- Out: {'taken'}; {'full'}; {'closed', 'ended', 'no_input' or 'stdin'}; {'gap', the count that was due}; {'writers'};
--      {'check', the grants of the job's token}; or nil if the subject has no such job
-- @include prelude audit ledger announce live-bytes
local id, subject, token_id, is_checked, kind, value, bytes, writer, count_sent, payload = unpack(ARGV)
local MOST_WRITERS, MOST_PAST_SHARE = 1000, 64
local version, state, owner, grants, worker, last, held, has_ended, writers, writers_count, is_known = fields_of(id, 'v', 'state',
  'subject', 'grants', 'worker', 'inputSeq', 'heldInput', 'inputEnded', 'writers', 'writer:' .. writer, 'attached:' .. token_id)
if owner ~= subject or is_newer(version) then return nil end
if state ~= 'waiting' and state ~= 'running' then return {'closed', 'ended'} end

-- A resent command, or a message that was sent again after its answer was lost.
local due = (tonumber(writers_count) or 0) + 1
if writer ~= '' and tonumber(count_sent) < due then return {'taken'} end
if writer ~= '' and tonumber(count_sent) > due then return {'gap', due} end
if kind ~= 'signal' and not grants then return {'closed', 'no_input'} end
if kind == 'data' and has_ended then return {'closed', 'stdin'} end

local is_stranger = kind ~= 'signal' and not is_known and token_id ~= entry_of(id).tokenId
if is_stranger and is_checked ~= '1' then return {'check', grants} end
local new_fields = (writer ~= '' and due == 1 and 1 or 0) + (is_stranger and 1 or 0)
if (tonumber(writers) or 0) + new_fields > MOST_WRITERS then return {'writers'} end

-- A job that does not read must still be able to get a signal, so only data has to leave room.
held, bytes = tonumber(held) or 0, tonumber(bytes)
local fits = fits_live_share(subject, bytes)
local past_share = (fits or held == 0) and 0 or (number_in(job_key(id), 'pastShare') or 0) + 1
local has_room = kind == 'data' and held < UNREAD_BYTES and fits or kind ~= 'data' and held < 2 * UNREAD_BYTES and past_share <= MOST_PAST_SHARE
if not has_room then return {'full'} end

if kind == 'signal' or is_stranger then audit(is_stranger and 'job.attached' or 'job.signalled', id, payload) end
last = digits((tonumber(last) or 0) + 1)
redis.call('XADD', live_input_key(id), last .. '-0', kind, value)
redis.call('HSET', job_key(id), 'inputSeq', last, 'pastShare', past_share, 'writers', (tonumber(writers) or 0) + new_fields)
if writer ~= '' then redis.call('HSET', job_key(id), 'writer:' .. writer, digits(due)) end
if is_stranger then redis.call('HSET', job_key(id), 'attached:' .. token_id, 1) end
-- On a terminal, the end of input is only a character.
if kind == 'end' and not cjson.decode(grants).hasTerminal then redis.call('HSET', job_key(id), 'inputEnded', 1) end
hold_live_bytes(id, subject, 'heldInput', held, held + bytes)
if state == 'running' then tell_worker(worker, 'input', id) end
return {'taken'}
