package exchange

import (
	"errors"
	"strconv"
	"time"

	"github.com/rota/rota/ratelimit"
)

// RetryAfter returns the Retry-After field for a refusal with this cause.
func RetryAfter(cause error) string { return strconv.FormatInt(retrySeconds(cause), 10) }

// retrySeconds rounds up, so that a client which obeys is not too early.
func retrySeconds(cause error) int64 {
	return max(int64((retryTime(cause)+time.Second-1)/time.Second), 1)
}

// retryTime returns 0 unless cause is a rate's refusal.
func retryTime(cause error) time.Duration {
	if exceeded, ok := errors.AsType[*ratelimit.ExceededError](cause); ok {
		return max(exceeded.RetryAfter, 1)
	}
	return 0
}
