-- Adds messages to their topics, and publishes each as "EPOCH NUMBER DATA". It follows history.lua.
--
-- ARGV: each message's topic and data.
-- Returns each message's epoch and number.

local byName, topics, positions = {}, {}, {}

for i = firstArg, #ARGV, 2 do
  local name, data = ARGV[i], ARGV[i + 1]
  local topic = byName[name]
  if not topic then
    topic = findOrCreate(keyPrefix .. name)
    byName[name], topics[#topics + 1] = topic, topic
  end
  topic.latest, topic.bytes = topic.latest + 1, topic.bytes + #data
  redis.call('HSET', topic.key, 'd' .. topic.latest, data, 't' .. topic.latest, now)
  positions[#positions + 1] = topic.epoch
  positions[#positions + 1] = topic.latest
end
commit(topics)

-- This comes last, so that nobody sees a position that an error has kept from being saved.
for i = firstArg, #ARGV, 2 do
  local at = i - firstArg + 1
  redis.call('PUBLISH', channelPrefix .. ARGV[i], string.format('%d %d ', positions[at], positions[at + 1]) .. ARGV[i + 1])
end

return positions
