-- Starts every script. KEYS[1] is the shard's record, and ARGV[1] the node's run id.
--
-- A shard's data counts only within one incarnation, whose name is stored in the field "life". A
-- restart, a failover, a restored dump, a migration, a flush or a clock jump of over MAX_JUMP ms each
-- start a new incarnation, which has no blocks.
local MAX_JUMP, MAX_STEP = 30000, 500
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local run, incarnation, last, age, visit =
  unpack(redis.call('HMGET', KEYS[1], 'run', 'life', 'last', 'age', 'visit'))
if run ~= ARGV[1] or math.abs(now - last) > MAX_JUMP then
  redis.call('DEL', KEYS[1])
  incarnation, last, age, visit = ARGV[1] .. time[1] .. '.' .. time[2], now, 0, false
end
-- Redis has only a wall clock, which can step. So we never let time go back, and count at most
-- MAX_STEP ms of each step towards the incarnation's age.
now = math.max(now, tonumber(last))
age = age + math.min(now - last, MAX_STEP)
redis.call('HSET', KEYS[1], 'run', ARGV[1], 'life', incarnation, 'last', now, 'age', age)
redis.call('PEXPIRE', KEYS[1], 2 * MAX_JUMP)

local short_name = string.sub(redis.sha1hex(incarnation), 1, 32)

local function state()
  return { now, age, short_name, visit }
end

local function is_current(epoch)
  return redis.call('HGET', epoch, 'life') == incarnation
end
