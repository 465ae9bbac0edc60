-- Charges a batch of calls to their rates, by the server's clock.
--
-- A rate is a sorted set. A member is a key's digest, and its score is the time, in microseconds, at
-- which that key's bucket is full again.
--
-- KEYS: the rates.
-- ARGV: for each rate its MaxKeys and number of calls, then each call's digest, cost and depth, in nanoseconds.
-- Returns the debt after each call, in nanoseconds, or -1 - debt if the call is refused.

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local answers, at = {}, 1

for _, rate in ipairs(KEYS) do
  local maxKeys, calls = tonumber(ARGV[at]), tonumber(ARGV[at + 1])
  at = at + 2

  local debts, longest = {}, 0
  for _ = 1, calls do
    local key, cost, depth = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
    at = at + 3
    local debt = debts[key] or ((redis.call('ZSCORE', rate, key) or now) - now) * 1000
    -- A debt is above the depth if an earlier release had a slower rate, or the clock was set back.
    debt = math.max(0, math.min(debt, depth))
    if debt + cost <= depth then
      debt = debt + cost
      answers[#answers + 1] = debt
    else
      answers[#answers + 1] = -1 - debt
    end
    debts[key], longest = debt, math.max(longest, debt)
  end
  for key, debt in pairs(debts) do
    redis.call('ZADD', rate, now + debt / 1000, key)
  end

  -- Forget some buckets that are full again, and beyond MaxKeys those that are nearest to full.
  local full = math.min(redis.call('ZCOUNT', rate, '-inf', now), 2 * calls + 16)
  local excess = math.max(full, redis.call('ZCARD', rate) - maxKeys)
  if excess > 0 then
    redis.call('ZREMRANGEBYRANK', rate, 0, excess - 1)
  end
  local life = math.ceil(longest / 1e6) + 1000
  if redis.call('PTTL', rate) < life then
    redis.call('PEXPIRE', rate, life)
  end
end

return answers
