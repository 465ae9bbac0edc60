package h2std

// An http.Handler's write deadline fails its writes when it passes. Until then it
// also keeps the write timeout from cutting off a client that has paused.

import (
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

// WriteDeadline is for package reactor.
func (c *conn) WriteDeadline(*reactor.Conn) time.Time { return c.writeDeadline }

// SetWriteDeadline is safe from any goroutine.
func (x *stream) SetWriteDeadline(deadline time.Time) {
	x.timeout.extend(deadline)
	x.onLoop(func() { x.owner.writeDeadline = exchange.LaterOf(x.owner.writeDeadline, deadline) })
}

// streamTimeout has net/http reset an HTTP/2 stream that takes no output. It is safe from any goroutine.
type streamTimeout struct {
	mu       sync.Mutex
	writer   http.ResponseWriter // nil unless it is running
	due      time.Time
	deadline time.Time // the handler's
}

func (t *streamTimeout) restart(w http.ResponseWriter, timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writer, t.due = w, time.Now().Add(timeout)
	t.apply(exchange.LaterOf(t.due, t.deadline))
}

func (t *streamTimeout) extend(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = deadline
	t.apply(exchange.LaterOf(t.due, t.deadline))
}

// expire resets the stream now, if a write is under way. It may block.
func (t *streamTimeout) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.apply(time.Unix(1, 0))
}

// release leaves the writer alone from now on. Unless stop is set, the timeout runs on for what net/http has yet to send.
func (t *streamTimeout) release(stop bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if stop {
		t.apply(time.Time{})
	}
	t.writer = nil
}

func (t *streamTimeout) apply(deadline time.Time) {
	if t.writer != nil {
		_ = http.NewResponseController(t.writer).SetWriteDeadline(deadline) // HTTP/2's cannot fail
	}
}
