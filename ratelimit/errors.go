package ratelimit

import (
	"errors"
	"fmt"
	"time"
)

// ErrTooHeavy means that the weight is above the burst, so no wait could help.
var ErrTooHeavy = errors.New("ratelimit: the weight is above the burst")

// ExceededError means that a call was over the rate. A handler that returns it gets 429 with Retry-After.
type ExceededError struct {
	// RetryAfter is how long it takes until the same call is allowed, unless others come first.
	RetryAfter time.Duration
}

func (e *ExceededError) Error() string {
	return fmt.Sprintf("ratelimit: the rate is exceeded: retry after %v", e.RetryAfter)
}
