-- Put after every script, whose body has been made the function `step`. Calls that a process makes together share
-- one run of the script, and with it one reading and one writing of the counters.
-- In:  for each call, how many arguments it has, and then those
-- Out: for each call, {1, its reply} or {0, its error}.
--      If work that was put off fails, there is only that error, though the calls' writes stand.
local function message_of(failure) return type(failure) == 'table' and failure.err or tostring(failure) end
local replies, at = {}, 1
while at <= #ARGV do
  -- `unpack` is faster than the loop, but fails past about 8,000 values.
  local length = tonumber(ARGV[at])
  local args = {unpack(ARGV, at + 1, at + math.min(length, 1000))}
  for i = 1001, length do args[i] = ARGV[at + i] end
  at = at + length + 1
  local ok, reply = pcall(step, args)
  replies[#replies + 1] = ok and {1, reply or false} or {0, message_of(reply)}
end
local ok, failure = pcall(do_put_off)
save_state()
return ok and replies or redis.error_reply(message_of(failure))
