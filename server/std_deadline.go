package server

// An http.Handler's write deadline fails its writes when it passes. Until then it
// also keeps the write timeout from cutting off a client that has paused.

import (
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/reactor"
)

// noDeadline stands in for the zero time, by which a handler asks for no limit.
const noDeadline = 100 * 365 * 24 * time.Hour

func (w *stdWriter) SetWriteDeadline(deadline time.Time) error {
	if deadline.IsZero() {
		deadline = time.Now().Add(noDeadline)
	}
	x := w.exchange
	x.out.SetDeadline(deadline)
	if x.stream != nil {
		x.stream.setWriteDeadline(deadline)
	}
	return nil
}

// lastingDeadline is the write deadline of an HTTP/1 response whose handler has returned.
type lastingDeadline struct {
	at         time.Time
	superseded bool // another request has begun
	later      int  // bytes of the responses after it
}

func (d *lastingDeadline) queued(n int) {
	if d.superseded {
		d.later = min(d.later+n, math.MaxInt32/2)
	}
}

func (s *http1Session) keepWriteDeadline(at time.Time) { s.peer.deadline = &lastingDeadline{at: at} }

// WriteDeadline is for package reactor. A deadline lasts until a later response is the one that waits.
func (a *acquaintance) WriteDeadline(c *reactor.Conn) time.Time {
	if d := a.deadline; d != nil && (d.later == 0 || c.Buffered() > d.later) {
		return d.at
	}
	return time.Time{}
}

// WriteDeadline is for package reactor.
func (s *http1Session) WriteDeadline(c *reactor.Conn) (deadline time.Time) {
	if s.peer != nil {
		deadline = s.peer.WriteDeadline(c)
	}
	if x := s.request.std; x != nil {
		deadline = laterOf(deadline, x.writeDeadline())
	}
	return deadline
}

// WriteDeadline is for package reactor.
func (c *http2Conn) WriteDeadline(*reactor.Conn) time.Time { return c.writeDeadline }

// setWriteDeadline is safe from any goroutine.
func (x *http2Exchange) setWriteDeadline(deadline time.Time) {
	x.timeout.extend(deadline)
	x.onLoop(func() { x.owner.writeDeadline = laterOf(x.owner.writeDeadline, deadline) })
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
	t.apply(laterOf(t.due, t.deadline))
}

func (t *streamTimeout) extend(deadline time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deadline = deadline
	t.apply(laterOf(t.due, t.deadline))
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

func laterOf(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
