-- Gathers a flight's findings and punctures, in one step. KEYS[2] is the epoch, KEYS[3] the block.
-- An installed block holds its own replay record. The incarnation's age matters only when the block is
-- missing.
local block, tag, starts, slot_len = ARGV[2], 't' .. ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local handling = ARGV[6]

local salt = is_current(KEYS[2]) and redis.call('HGET', KEYS[2], 'b' .. block)
local replayed = salt and redis.call('HEXISTS', KEYS[2], tag) or 0
local position, slot = 0, false
local is_open = salt and replayed == 0 and now >= starts
if is_open and handling == 'record' then
  redis.call('HSET', KEYS[2], tag, '')
elseif is_open then
  local zeros = string.rep('\0', slot_len)
  for i = 7, #ARGV do
    local offset = ARGV[i] * slot_len
    local found = redis.call('GETRANGE', KEYS[3], offset, offset + slot_len - 1)
    if found ~= '' and found ~= zeros then
      if not slot then
        position, slot = i - 7, found
        if handling == 'accept' then
          redis.call('HSET', KEYS[2], tag, '')
        end
      end
      redis.call('SETRANGE', KEYS[3], offset, zeros)
      redis.call('HINCRBY', KEYS[2], 'live', -1)
    end
  end
end
return { state(), salt, replayed, position, slot }
