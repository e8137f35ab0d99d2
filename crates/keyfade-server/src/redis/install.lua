-- Installs a block once, before its deadline, in the incarnation that it is meant for.
-- KEYS[2] is the epoch, KEYS[3] the block.
local block, salt, deadline, closes, retention, count, slots, destination = unpack(ARGV, 2)
if destination ~= short_name then
  return 0
end
if not is_current(KEYS[2]) then
  redis.call('DEL', KEYS[2])
end
if now >= tonumber(deadline) or redis.call('HEXISTS', KEYS[2], 'b' .. block) == 1 then
  return 0
end
redis.call('SET', KEYS[3], slots)
redis.call('PEXPIREAT', KEYS[3], closes)
redis.call('HSET', KEYS[2], 'life', incarnation, 'b' .. block, salt)
redis.call('HINCRBY', KEYS[2], 'installed', count)
redis.call('HINCRBY', KEYS[2], 'live', count)
-- Keep the tags MAX_JUMP ms longer, because smaller clock jumps go undetected.
redis.call('PEXPIREAT', KEYS[2], closes + retention + MAX_JUMP)
return 1
