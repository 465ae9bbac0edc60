package outbound

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
)

// writePiece is the most of a body that is queued at once.
const writePiece = 64 << 10

var errCut = fmt.Errorf("the upstream's reply was cut short: %w", io.ErrUnexpectedEOF)

// h1Conn carries one call at a time.
type h1Conn struct {
	conn
	call   *Call
	reader http1.ResponseReader

	idleSince time.Duration
	heard     bool // some of the call's reply has come
	paused    bool
}

func newH1Conn(base conn) *h1Conn {
	h := &h1Conn{conn: base}
	h.rest()
	return h
}

// rest puts h among the idle ones.
func (h *h1Conn) rest() {
	p, timeout := h.pool, h.pool.group.cfg.IdleTimeout
	if hint := h.reader.KeepAlive; hint > 0 {
		timeout = min(timeout, max(hint-2*time.Second, hint/2))
	}
	h.idleSince = p.core.Now()
	h.setResting(true)
	sockets.SetReadTimeoutFrom(h.raw, h.idleSince, timeout)
	p.idle = append(p.idle, h)
}

// suits reports whether c should risk that the upstream is just closing h.
func (h *h1Conn) suits(c *Call) bool {
	return !h.expired() && !sockets.Closing(h.raw) && (h.pool.core.Now()-h.idleSince < safeIdle || h.reader.KeepAlive > 0 || c.survivesStale())
}

func (h *h1Conn) begin(c *Call) {
	h.setResting(false)
	h.used = h.mayBeStale()
	h.call, h.heard, h.reader.Bodiless = c, false, c.Request.Method == http.MethodHead
	c.via = h
	c.holdBody()
	h.write(h.appendHead(h.pool.group.scratch, c), c)
}

func (*h1Conn) appendHead(out []byte, c *Call) []byte {
	r := &c.Request
	out = append(append(append(append(out, r.Method...), ' '), r.Target...), " HTTP/1.1\r\nHost: "...)
	out = appendFields(append(append(out, r.Host...), "\r\n"...), r.Fields)
	if slices.ContainsFunc(r.Fields, func(f Field) bool { return Is(f.Name, "te") }) {
		out = append(out, "Connection: TE\r\n"...)
	}
	if r.Upgrade != "" {
		out = http1.AppendField(append(out, "Connection: Upgrade\r\n"...), "Upgrade", r.Upgrade)
	}
	if c.held {
		out = append(out, "Expect: 100-continue\r\n"...)
	}
	if length := c.length(); length < 0 {
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	} else if c.statesLength() {
		out = append(strconv.AppendInt(append(out, "Content-Length: "...), length, 10), "\r\n"...)
	}
	return append(out, "\r\n"...)
}

// statesLength is true even of an empty body, for the methods on which servers insist on one.
func (c *Call) statesLength() bool {
	method, length := c.Request.Method, c.length()
	return length > 0 || length == 0 && (method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch)
}

func appendFields(out []byte, fields []Field) []byte {
	for _, f := range fields {
		out = append(append(append(append(out, f.Name...), ": "...), f.Value...), "\r\n"...)
	}
	return out
}

func (h *h1Conn) sendBody(c *Call) { h.write(h.pool.group.scratch, c) }

// write sends out, and as much of c's body as there is room for.
func (h *h1Conn) write(out []byte, c *Call) {
	g, chunked := h.pool.group, c.length() < 0
	for more := !c.held && c.unsent() > 0 && !sockets.Full(h.raw); more && c.unsent() > 0; out = g.scratch {
		p := c.takeBody(budget.Send(writePiece))
		if chunked {
			out = append(append(http1.AppendChunkSize(out, len(p)), p...), "\r\n"...)
		} else {
			out = append(out, p...)
		}
		more = g.write(h.raw, out)
	}
	if !c.sentAll && !c.held && c.unsent() == 0 && (c.closed || c.given == c.length()) {
		c.sentAll = true
		if chunked {
			out = append(appendFields(append(out, "0\r\n"...), c.trailer), "\r\n"...)
		}
	}
	if len(out) > 0 {
		g.write(h.raw, out)
	}
}

func (h *h1Conn) OnDrain(*reactor.Conn) {
	if h.call != nil {
		h.sendBody(h.call)
	}
}

func (h *h1Conn) OnData(_ *reactor.Conn, in []byte) {
	c := h.call
	if c == nil { // such as a 408, or a second reply, which the next call must not take for its own
		h.close()
		return
	}
	h.heard = true
	for len(in) > 0 && h.call == c {
		part, data, n, err := h.reader.Next(in, &h.pool.group.limits1)
		in = in[n:]
		switch {
		case err != nil:
			c.Fail(err)
		case part == http1.Head:
			h.onHead(c, string(data))
		case part == http1.Body:
			c.gotBody(data)
		}
		if h.call == c && h.reader.Done() {
			h.finish(c, in)
		}
	}
	if h.call == c && h.reader.Held() > 0 {
		c.count()
	}
	if h.call == c && !h.paused && c.unread() >= budget.Piece(readAhead) {
		h.paused = true
		h.raw.Pause()
	}
}

func (h *h1Conn) onHead(c *Call, head string) {
	r := &h.reader
	reply := Reply{Status: r.Status, Proto: "HTTP/1.1", Length: r.Length}
	if r.Minor == 0 {
		reply.Proto = "HTTP/1.0"
	}
	final := r.Status >= http.StatusOK || r.Status == http.StatusSwitchingProtocols
	if final {
		reply.Fields = c.Reply.Fields
	}
	reply.Fields = slices.Grow(reply.Fields, len(r.Fields))
	for _, f := range r.Fields {
		reply.Fields = append(reply.Fields, Field{Name: f.Name.In(head), Value: f.Value.In(head)})
	}
	switch {
	case !final:
		c.gotInterim(reply)
	case r.Status == http.StatusSwitchingProtocols && c.Request.Upgrade == "":
		c.Fail(errUnaskedSwitch)
	default:
		c.Reply = reply
		c.gotHead()
	}
}

// finish follows the end of c's reply. rest is what came after it.
func (h *h1Conn) finish(c *Call, rest []byte) {
	for _, t := range h.reader.Trailers() {
		c.Trailer = append(c.Trailer, Field(t))
	}
	h.call, h.used, c.via = nil, true, nil
	h.resume()
	switch {
	case c.Reply.Status == http.StatusSwitchingProtocols:
		c.switched = h.raw
		c.input.Add(rest)
		h.raw.Pause()
		h.raw.SetReadTimeout(0)
		h.raw.SetHandler(reactor.Funcs{})
		h.retire()
	case !c.sentAll:
		h.abort(ErrAnswered)
	case h.reader.Close || len(rest) > 0 || h.expired():
		h.close()
	default:
		h.rest()
		h.pool.advance()
	}
	c.gotEnd()
}

func (h *h1Conn) noteRead(c *Call) {
	if c.unread() == 0 {
		h.resume()
	}
}

func (h *h1Conn) resume() {
	if h.paused {
		h.paused = false
		h.raw.Resume()
	}
}

func (h *h1Conn) held(*Call) int { return h.reader.Held() }

// cancel resets the connection, so that the upstream cannot take a cut request for a whole one, and stops its work.
func (h *h1Conn) cancel(c *Call) {
	h.call = nil
	h.abort(c.err)
}

func (h *h1Conn) OnEnd(*reactor.Conn) {
	if c := h.call; c != nil && c.Reply.Status != 0 && h.reader.EndsWithConnection() {
		h.finish(c, nil)
		return
	}
	h.lose(nil)
	h.close()
}

func (h *h1Conn) OnClose(_ *reactor.Conn, cause error) {
	h.setResting(false)
	h.lose(cmp.Or(cause, reactor.ErrClosed))
}

// OnTimeout ignores one that was set before the call at hand.
func (h *h1Conn) OnTimeout(*reactor.Conn) {
	if h.call == nil {
		h.close()
	}
}

func (h *h1Conn) lose(cause error) {
	c := h.call
	h.call = nil
	h.retire()
	switch {
	case c == nil:
	case c.Reply.Status != 0:
		c.via = nil
		c.Fail(withCause(errCut, cause))
	case h.used && !h.heard:
		c.lost(stale, withCause(ErrNoReply, cause))
	default:
		c.lost(unanswered, withCause(ErrNoReply, cause))
	}
}

func withCause(err, cause error) error {
	if cause == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func (h *h1Conn) close() {
	h.retire()
	sockets.Dismiss(h.raw)
}

func (h *h1Conn) abort(cause error) {
	h.retire()
	h.raw.Abort(cause)
}

func (h *h1Conn) retire() {
	if h.retired {
		return
	}
	h.retired = true
	if i := slices.Index(h.pool.idle, h); h.resting && i >= 0 {
		h.pool.idle = slices.Delete(h.pool.idle, i, i+1)
	}
	h.pool.retire()
}
