package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/bench/internal/h2client"
	"github.com/rota/rota/reactor"
)

// maxRefusals is how often a request's stream is refused before that is its outcome.
const maxRefusals = 3

var errNoALPN = fmt.Errorf("%w: it did not choose h2 in the TLS handshake", h2client.ErrNotHTTP2)

// http2Conn is a client's HTTP/2 connection. It takes the client's pending requests as streams become free.
// Once it can open no more, the client goes on with a new connection, while this one finishes those that it has.
type http2Conn struct {
	client  *client
	conn    *reactor.Conn
	session *h2client.Session[pendingRequest]

	heard      time.Duration // when input last came
	timeoutSet bool
	full       bool
	inEvent    bool // output is held back until the event ends, to go in one write
}

func (c *client) startHTTP2(conn *reactor.Conn) {
	if state := conn.TLS(); state != nil && state.NegotiatedProtocol != "h2" {
		c.fail(errNoALPN)
		return
	}
	h := &http2Conn{client: c, conn: conn}
	h.session = h2client.New(h.settle)
	c.phase, c.http2, c.http2Conns = upgrading, h, append(c.http2Conns, h)
	conn.SetHandler(h)
	h.setTimeout(c.plan.Timeout)
	h.flush()
}

func (h *http2Conn) isCurrent() bool { return h.client.http2 == h }

func (h *http2Conn) setTimeout(d time.Duration) {
	h.timeoutSet = true
	h.conn.SetReadTimeout(d)
}

// send opens streams for the client's pending requests.
func (h *http2Conn) send(now time.Duration) {
	c := h.client
	if c.pending.Len() > 0 && !h.timeoutSet {
		h.setTimeout(c.plan.Timeout)
	}
	for c.pending.Len() > 0 && h.session.CanOpen() {
		request := c.pending.Pop()
		request.sent = now
		h.session.Open(request, c.plan.scripts[request.script].stream)
		if c.plan.single {
			h.session.StopOpening()
		}
	}
	if h.session.Closing() {
		c.forgetConn()
	}
	if !h.inEvent {
		h.flush()
	}
}

// flush holds back only bodies from a full connection: the other frames are bounded by the streams.
func (h *http2Conn) flush() {
	for w := h.client.worker; ; {
		limit := writePiece
		if h.full {
			limit = 0
		}
		w.scratch = h.session.Output(w.scratch[:0], limit)
		if len(w.scratch) == 0 {
			return
		}
		h.full = !w.writeTo(h.conn, w.scratch)
	}
}

// settle takes a stream's outcome. A request that the server never saw is pending again.
func (h *http2Conn) settle(request pendingRequest, status int, err error) {
	c := h.client
	if errors.Is(err, h2client.ErrRefused) {
		request.refusals++
	}
	switch {
	case err == nil:
		c.countReply(request, status, h.heard)
	case errors.Is(err, h2client.ErrLeftOver), errors.Is(err, h2client.ErrRefused) && request.refusals < maxRefusals:
		request.sent = h.heard
		c.pending.Push(request)
	default:
		c.countFailure(request, err, false)
	}
}

// proceed runs after each event that the connection survives.
func (h *http2Conn) proceed(now time.Duration) {
	c := h.client
	h.inEvent = true
	h.flush() // a body that ends may free its stream
	if c.http2 != nil {
		c.http2.send(now) // refused requests go before new ones
	}
	c.proceed(now)
	h.inEvent = false
	streams := h.session.Len()
	h.flush()
	switch {
	case h.session.Len() < streams:
		h.proceed(now)
	case h.session.Closing() && streams == 0:
		h.close()
	}
}

func (h *http2Conn) close() {
	h.client.writeTo(h.conn, h2client.Goodbye(nil))
	h.detach()
	h.conn.Close()
}

func (h *http2Conn) detach() {
	c := h.client
	if h.isCurrent() {
		c.forgetConn()
	}
	h.conn.SetHandler(reactor.Funcs{})
	c.http2Conns = slices.DeleteFunc(c.http2Conns, func(other *http2Conn) bool { return other == h })
}

func (h *http2Conn) fail(err error) {
	c := h.client
	now, running := c.clock()
	if !running {
		return
	}
	if !h.session.Ready() && !errors.Is(err, h2client.ErrNotHTTP2) {
		err = fmt.Errorf("the server sent no HTTP/2 settings: %w", err)
	}
	h.session.Abort(err)
	if h.isCurrent() && c.phase != ready {
		c.fail(err)
	}
	h.detach()
	h.conn.Abort(err)
	c.proceed(now)
}

func (h *http2Conn) OnData(_ *reactor.Conn, p []byte) {
	c := h.client
	now, running := c.clock()
	if !running {
		return
	}
	c.counters.bytesReceived += int64(len(p))
	h.heard = now
	if err := h.session.Receive(p); err != nil {
		h.fail(err)
		return
	}
	if h.isCurrent() && h.session.Ready() {
		c.noteStreamLimit(h.session.MaxStreams())
		if c.phase == upgrading {
			h.begin(now)
		}
	}
	h.proceed(now)
}

// begin takes a GOAWAY that came with the settings as a refusal, or requests could go from one connection to the next for ever.
func (h *http2Conn) begin(now time.Duration) {
	c := h.client
	if h.session.Closing() {
		for range c.pending.Len() {
			h.settle(c.pending.Pop(), 0, h2client.ErrRefused)
		}
	}
	c.becomeReady(now)
}

// noteStreamLimit keeps the client from taking requests that would only wait. It takes one even
// if the server allows none, so that the run has an outcome.
func (c *client) noteStreamLimit(limit int) {
	c.depth = min(max(limit, 1), c.plan.Streams)
	c.streamLimit = min(c.streamLimit, limit)
}

func (h *http2Conn) OnDrain(*reactor.Conn) {
	if now, running := h.client.clock(); running {
		h.full = false
		h.proceed(now)
	}
}

func (h *http2Conn) OnEnd(*reactor.Conn) { h.fail(errServerClosed) }

func (h *http2Conn) OnClose(_ *reactor.Conn, err error) { h.fail(cmp.Or(err, errServerClosed)) }

// OnTimeout resets the streams that are late, and no others. A connection that was silent all that time is replaced.
func (h *http2Conn) OnTimeout(*reactor.Conn) {
	c := h.client
	now, running := c.clock()
	if !running {
		return
	}
	if !h.session.Ready() {
		h.fail(reactor.ErrReadTimeout)
		return
	}
	oldest, expired := forever, false
	late := func(request pendingRequest) bool {
		if now-request.sent >= c.plan.Timeout {
			expired = true
			return true
		}
		oldest = min(oldest, request.sent)
		return false
	}
	h.session.CancelIf(late, errTimeout)
	for h.isCurrent() && c.pending.Len() > 0 && late(c.pending.At(0)) {
		c.countFailure(c.pending.Pop(), errTimeout, false)
	}
	if expired && now-h.heard >= c.plan.Timeout {
		h.session.StopOpening()
	}
	h.timeoutSet = false
	if oldest != forever {
		h.setTimeout(oldest + c.plan.Timeout - now)
	}
	h.proceed(now)
}
