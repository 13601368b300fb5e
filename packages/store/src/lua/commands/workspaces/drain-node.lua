-- Asks a node's worker to move its workspaces to the blob store, and reads how far it has come.
-- In:  the node, an id for this request, and the audit payload
-- Out: {'ok', the worker's last report or '', the latest request}; {'absent'}; or {'no_store'}
-- @include prelude audit workspaces pools
local node, request, payload = unpack(ARGV)
local key, profile = node_key('drain', node), redis.call('HGET', PROFILES, node)
if not profile or not is_present(node) then return {'absent'} end
local worker = cjson.decode(profile)
if not worker.blobStore then return {'no_store'} end
if redis.call('EXISTS', prefix .. 'once:' .. request) == 0 then
  audit_once(request, 86400000, 'node.draining', nil, payload)
  redis.call('HSET', key, 'worker', worker.id, 'request', request)
  redis.call('HDEL', key, 'report')
  redis.call('PEXPIRE', key, 86400000)
end
local asked, latest, report = unpack(redis.call('HMGET', key, 'worker', 'request', 'report'))
-- A worker that has restarted since does not drain.
if asked ~= worker.id then return {'absent'} end
return {'ok', report or '', latest}
