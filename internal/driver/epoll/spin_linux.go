package epoll

import "time"

const (
	// longestSpin is about the time in which a client on the same machine wakes and asks again.
	longestSpin = 40 * time.Microsecond
	// closeTogether is the longest time from one request to the next that counts towards spinning.
	closeTogether = 80 * time.Microsecond
	// So many requests in a row must come close together before a spin. The number doubles when spinning fails early.
	fewestInARow, mostInARow = 16, 4096
)

// spinner lets an idle loop poll for a moment before it parks, while a single connection sends requests back to back.
// Waking from a park is then a large part of that client's latency. With several clients, parking lets requests
// gather into batches, so a spin would only cost CPU time.
type spinner struct {
	source source // the only one that was ready at the last wait; may be nil
	at     time.Duration
	inARow int
	needed int // beyond fewestInARow
	hits   int // since it began to spin
}

// note follows a wait. only is the one source that is ready, or nil.
func (s *spinner) note(only source, clock func() time.Duration) {
	if only == nil || only != s.source {
		s.source, s.inARow = only, 0
		return
	}
	now := clock()
	s.inARow++
	if now-s.at > closeTogether {
		s.inARow = 0
	}
	s.at = now
}

// spin reports whether poll found events. Mostly it returns false at once.
func (s *spinner) spin(poll func() bool, clock func() time.Duration) bool {
	if s.inARow < fewestInARow+s.needed {
		return false
	}
	for until := clock() + longestSpin; clock() < until; {
		if poll() {
			s.hits++
			return true
		}
	}
	// A client that needs this processor answers only once the loop has parked.
	if s.hits < fewestInARow {
		s.needed = min(2*s.needed+fewestInARow, mostInARow)
	} else {
		s.needed = 0
	}
	s.inARow, s.hits = 0, 0
	return false
}
