-- What append.lua and read.lua share: loading, trimming and saving topics.
--
-- A topic is one hash, so it expires or is evicted whole. Beside the fields that save writes, it has dN and
-- tN: the data and the time of message N. Times are in milliseconds, by the server's clock.
--
-- The ledger bounds all topics together. KEYS are its parts:
local sizes = KEYS[1]    -- a hash of each topic's bytes, with the sums 'messages' and 'topics'
local byExpiry = KEYS[2] -- every topic, by when it expires
local byOldest = KEYS[3] -- topics that have messages, by the time of the oldest

local keyPrefix, channelPrefix, nextEpoch = ARGV[1], ARGV[2], tonumber(ARGV[3])
local maxMessages, maxBytes, maxAge, maxTotal = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local life = tonumber(ARGV[8])
local firstArg = 9 -- the rest are the script's own

-- About what the server needs for a message beside its data, and for a topic.
local messageOverhead = 160
local function topicOverhead(key) return 400 + 4 * #key end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A restart or a failover may have lost the latest messages, whose numbers must not be used again.
-- Either changes this value, and a topic that was saved under another starts afresh.
local function infoField(section, name)
  local text = redis.call('INFO', section)
  local _, last = string.find(text, '\n' .. name .. ':', 1, true)
  return last and string.sub(text, last + 1, last + 16) or ''
end
local incarnation = infoField('server', 'run_id') .. infoField('replication', 'master_replid2')

-- find returns the topic at key, or nil.
local function find(key)
  local f = redis.call('HMGET', key, 'incarnation', 'epoch', 'latest', 'dropped', 'bytes')
  if f[1] == incarnation then
    return {key = key, epoch = tonumber(f[2]), latest = tonumber(f[3]), dropped = tonumber(f[4]), bytes = tonumber(f[5])}
  end
end

local function findOrCreate(key)
  local topic = find(key)
  if topic then
    return topic
  end
  if redis.call('EXISTS', key) == 1 then -- after any write, even an idle one, a full server would let the script go on
    redis.call('UNLINK', key)
  end
  nextEpoch = nextEpoch + 1
  return {key = key, epoch = nextEpoch, latest = 0, dropped = 0, bytes = 0}
end

local function count(topic) return topic.latest - topic.dropped end
local function size(topic) return topic.bytes + count(topic) * messageOverhead end
local function oldestTime(topic) return tonumber(redis.call('HGET', topic.key, 't' .. topic.dropped + 1)) end

local function dropOldest(topic)
  local n = topic.dropped + 1
  topic.dropped, topic.bytes = n, topic.bytes - redis.call('HSTRLEN', topic.key, 'd' .. n)
  redis.call('HDEL', topic.key, 'd' .. n, 't' .. n)
end

local function trim(topic)
  while count(topic) > 0 and (count(topic) > maxMessages or topic.bytes > maxBytes or oldestTime(topic) <= now - maxAge) do
    dropOldest(topic)
  end
end

local function save(topic)
  local key = topic.key
  redis.call('HSET', key, 'incarnation', incarnation, 'epoch', topic.epoch, 'latest', topic.latest, 'dropped', topic.dropped, 'bytes', topic.bytes)
  local before = redis.call('HGET', sizes, key)
  if not before then
    redis.call('HINCRBY', sizes, 'topics', topicOverhead(key))
  end
  redis.call('HINCRBY', sizes, 'messages', size(topic) - (before or 0))
  redis.call('HSET', sizes, key, size(topic))
  if count(topic) > 0 then
    redis.call('ZADD', byOldest, oldestTime(topic), key)
  else
    redis.call('ZREM', byOldest, key)
  end
end

local function renew(key)
  redis.call('PEXPIRE', key, life)
  redis.call('ZADD', byExpiry, now + life, key)
end

-- forget removes a topic from the ledger.
local function forget(key)
  local before = redis.call('HGET', sizes, key)
  if before then
    redis.call('HINCRBY', sizes, 'messages', 0 - before)
    redis.call('HINCRBY', sizes, 'topics', -topicOverhead(key))
    redis.call('HDEL', sizes, key)
  end
  redis.call('ZREM', byExpiry, key)
  redis.call('ZREM', byOldest, key)
end

local function sum(field) return tonumber(redis.call('HGET', sizes, field) or 0) end

-- forgetTopics removes up to limit topics: those that have expired and, if topics take over half of the
-- total without their messages, those that have been unused the longest and that nobody watches.
local function forgetTopics(limit)
  for _ = 1, limit do
    local key, expiry = unpack(redis.call('ZRANGE', byExpiry, 0, 0, 'WITHSCORES'))
    if key and tonumber(expiry) < now then
      forget(key)
    elseif not key or tonumber(expiry) == now + life or sum('topics') <= maxTotal / 2 then
      return
    elseif redis.call('PUBSUB', 'NUMSUB', channelPrefix .. string.sub(key, #keyPrefix + 1))[2] > 0 then
      renew(key)
    else
      redis.call('UNLINK', key)
      forget(key)
    end
  end
end

-- trimAll drops the oldest messages of any topic until the total is within its bound.
local function trimAll()
  local room = maxTotal - math.min(sum('topics'), maxTotal / 2)
  while sum('messages') > room do
    local key, _, _, nextOldest = unpack(redis.call('ZRANGE', byOldest, 0, 1, 'WITHSCORES'))
    if not key then
      return
    end
    local topic = find(key)
    if topic then
      local target, horizon = size(topic) - (sum('messages') - room), tonumber(nextOldest) or math.huge
      while count(topic) > 0 and size(topic) > target and oldestTime(topic) <= horizon do
        dropOldest(topic)
      end
      save(topic)
    else
      redis.call('UNLINK', key)
      forget(key)
    end
  end
end

-- commit trims and saves the topics that a script has used, and keeps the ledger.
local function commit(topics)
  -- A server that is short of memory may have evicted a part of the ledger.
  if math.max(redis.call('HLEN', sizes) - 2, 0) ~= redis.call('ZCARD', byExpiry) then
    redis.call('UNLINK', sizes, byExpiry, byOldest)
  end
  for _, topic in ipairs(topics) do
    trim(topic)
    save(topic)
    renew(topic.key)
  end
  forgetTopics(2 * #topics + 8)
  trimAll()
  for _, part in ipairs(KEYS) do
    if redis.call('PTTL', part) < life then
      redis.call('PEXPIRE', part, life)
    end
  end
end

