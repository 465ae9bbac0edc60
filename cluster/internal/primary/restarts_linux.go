package primary

import (
	"slices"
	"time"
)

const (
	// steadyLife is how long a worker must have served for its end not to count as a failed start.
	steadyLife      = time.Second
	shortestBackOff = 50 * time.Millisecond
	longestBackOff  = 5 * time.Second
)

// restartBudget paces the replacements of the workers of one ID.
type restartBudget struct {
	limit  int
	window time.Duration
	starts []time.Duration // those within the window, on some clock
	early  int             // failed starts in a row
}

// spend returns how long to wait before replacing a worker that served for life, and whether that is for want of budget.
func (b *restartBudget) spend(now, life time.Duration) (wait time.Duration, exhausted bool) {
	b.early++
	if life >= steadyLife {
		b.early = 0
	}
	if b.early > 1 {
		wait = min(shortestBackOff<<min(b.early-2, 10), longestBackOff)
	}
	b.starts = slices.DeleteFunc(b.starts, func(start time.Duration) bool { return now+wait-start >= b.window })
	exhausted = len(b.starts) >= b.limit
	if exhausted {
		wait = b.starts[len(b.starts)-b.limit] + b.window - now
	}
	b.starts = append(b.starts, now+wait)
	return wait, exhausted
}
