package scheduler

import "time"

const (
	// shortestReprieve covers a poll, and gives the goroutines between a socket and its loop time to run.
	shortestReprieve = 5 * time.Millisecond
	// A turn this long is a stall, and not a busy loop's usual pace, which must not put deadlines off for ever.
	longStall = time.Second
)

// Reprieve returns how much longer a peer has whose deadline has just passed, or 0 if it has had its chance.
// That is as long as the loop has gone without polling, since the peer may have been waiting for the loop.
func (p *plumbing) Reprieve(hadOne bool) time.Duration {
	if busy := p.Busy(); !hadOne || busy >= longStall {
		return max(busy, shortestReprieve)
	}
	return 0
}
