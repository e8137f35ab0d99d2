-- Reports on the shard, on the keeper, and on the epochs in KEYS[2] and KEYS[3]. The keeper leaves a note of
-- its visit.
if ARGV[2] then
  visit = ARGV[2]
  redis.call('HSET', KEYS[1], 'visit', visit)
end
local function slots(epoch)
  return is_current(epoch) and redis.call('HMGET', epoch, 'installed', 'live') or { 0, 0 }
end
local digest, key, settled, lease =
  unpack(redis.call('HMGET', KEYS[1], 'digest', 'key', 'settled', 'lease'))
local has_keeper = (tonumber(lease) or 0) > now and 1 or 0
return { state(), slots(KEYS[2]), slots(KEYS[3]), has_keeper, digest, key, settled }
