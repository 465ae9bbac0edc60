package handoff

import (
	"cmp"
	"sync"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

// outboxSize is the most that writers get ahead of the loop.
const outboxSize = 64 << 10

// Reader is the loop behind an [Outbox].
type Reader interface {
	// Announce says that there is something to take. It is called on a writer's
	// goroutine, not again before the next Take, and must not block.
	Announce()
}

// Overflow decides whether writers may go past a full box.
type Overflow interface {
	// Admit reports whether size more bytes may be left in it now. It is called on a writer's goroutine.
	Admit(size int) bool
}

// A writer that waits asks its Overflow again after firstRetry, and then less and less often.
const firstRetry, longestRetry = 15 * time.Millisecond, time.Second

// Outbox is bytes from goroutines that a loop takes. Set its fields before use.
type Outbox struct {
	Reader Reader
	// Overflow may be nil.
	Overflow Overflow
	// Quiet is how much may wait unannounced, until Flush.
	Quiet int

	monitor
	writing      sync.Mutex // keeps concurrent writes whole
	data         *buffer.Bytes
	announced    bool
	lastDeadline *time.Time // what the deadline was at the last write
}

// Write adds a copy of p, and blocks while the box is full.
func (out *Outbox) Write(p []byte) (n int, err error) {
	out.writing.Lock()
	defer out.writing.Unlock()
	out.mu.Lock()
	defer out.mu.Unlock()
	retry := firstRetry
	for err = out.failure(); err == nil && n < len(p); err = out.failure() {
		out.lastDeadline = out.deadline
		room := max(budget.Piece(outboxSize), out.Quiet+1) - out.data.Len() // a full box must have been announced
		switch {
		case room > 0:
		case out.Overflow == nil:
			out.wait()
			continue
		case out.Overflow.Admit(len(p) - n):
			room = len(p) - n
		default:
			out.waitAtMost(retry)
			retry = min(2*retry, longestRetry)
			continue
		}
		piece := p[n:min(len(p), n+room)]
		out.data = buffer.Append(out.data, piece)
		if out.data.Len() > out.Quiet {
			out.announce()
		}
		n += len(piece)
		if n == len(p) {
			break
		}
	}
	return n, err
}

// Flush announces the box, even if it is empty.
func (out *Outbox) Flush() error {
	out.mu.Lock()
	defer out.mu.Unlock()
	err := out.failure()
	if err == nil {
		out.announce()
	}
	return err
}

func (out *Outbox) announce() {
	if !out.announced {
		out.announced = true
		out.Reader.Announce()
	}
}

// Announced reports whether the box has been announced since the last Take.
func (out *Outbox) Announced() bool {
	out.mu.Lock()
	defer out.mu.Unlock()
	return out.announced
}

// Deadline returns how long the output may take to leave, or the zero time. A deadline
// that is cleared after a write still covers it, as its bytes may only have been queued.
func (out *Outbox) Deadline() time.Time {
	out.mu.Lock()
	defer out.mu.Unlock()
	if deadline := cmp.Or(out.deadline, out.lastDeadline); deadline != nil {
		return *deadline
	}
	return time.Time{}
}

// Peek lends what was written. None of it may have been announced, and no write may be under way.
func (out *Outbox) Peek() []byte {
	if out.data == nil {
		return nil
	}
	return out.data.B
}

// Take empties the box. The caller puts the result back in its pool, unless it is nil.
func (out *Outbox) Take() (data *buffer.Bytes) {
	out.change(func() { data, out.data, out.announced = out.data, nil, false })
	return data
}

// Most returns how much memory a full box holds.
func Most() int { return budget.Piece(outboxSize) }
