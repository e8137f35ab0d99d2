-- Renews a keeper's lease and stores what it has to say, unless another keeper holds the lease.
local keeper, term, digest, key, settled, catalog = unpack(ARGV, 2)
local holder, lease, known = unpack(redis.call('HMGET', KEYS[1], 'keeper', 'lease', 'digest'))
if holder and holder ~= keeper and tonumber(lease) > now then
  return 0
end
redis.call('HSET', KEYS[1], 'keeper', keeper, 'lease', now + term)
if catalog then
  redis.call('HSET', KEYS[1], 'digest', digest, 'catalog', catalog)
elseif digest and digest ~= known then
  return 2
end
if digest then
  redis.call('HSET', KEYS[1], 'key', key, 'settled', settled)
end
return 1
