package core

import "time"

const (
	// shortestStallGrace covers a poll, and gives the goroutines between a socket and its loop time to run.
	shortestStallGrace = 5 * time.Millisecond
	// longestStallGrace keeps a process that was suspended for hours from going as long without timeouts.
	longestStallGrace = 10 * time.Second
	// A turn this long is a stall, and not a busy loop's usual pace, which must not put deadlines off for ever.
	longStall = time.Second
)

// noteBusy is told how long the loop has gone without polling. After a stall, no deadline
// counts for as long again, since its peer may have been waiting for the loop.
func (l *Loop) noteBusy(busy, now time.Duration) {
	if busy >= longStall {
		l.lenientUntil = max(l.lenientUntil, now+min(busy, longestStallGrace))
	}
}

// StallGrace returns how much longer a peer has whose deadline has just passed, or 0 if it has had its chance.
func (l *Loop) StallGrace(hadOne bool) time.Duration {
	busy, now := l.Busy(), l.Clock()
	l.noteBusy(busy, now)
	if hadOne {
		return max(l.lenientUntil-now, 0)
	}
	return max(l.lenientUntil-now, min(busy, longestStallGrace), shortestStallGrace)
}
