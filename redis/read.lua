-- Reads a page of one topic's history. It follows history.lua.
--
-- ARGV: the topic, the epoch and the number to read after, and the bytes of data at which to stop.
-- Returns the epoch, the latest number, the last dropped number and the number before the first message, then each message's data.

local pageMessages = 1024 -- so that a page holds the server for a millisecond or two

local key = keyPrefix .. ARGV[firstArg]
local epoch, after, room = tonumber(ARGV[firstArg + 1]), tonumber(ARGV[firstArg + 2]), tonumber(ARGV[firstArg + 3])

local topic = findOrCreate(key)
commit({topic})
topic = find(key) -- the bound on all topics may have trimmed it further

if epoch ~= topic.epoch then
  after = 0
end
after = math.min(math.max(after, topic.dropped), topic.latest)

local page = {topic.epoch, topic.latest, topic.dropped, after}
for n = after + 1, math.min(topic.latest, after + pageMessages) do
  if room <= 0 then
    break
  end
  local data = redis.call('HGET', key, 'd' .. n)
  page[#page + 1], room = data, room - #data
end
return page
