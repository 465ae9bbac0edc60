package outbound

// This file is an HTTP/2 connection's life and its output. h2_receive.go has its input.

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
)

const (
	// assumedStreams is how many a server takes, until the settings of one of its connections say.
	assumedStreams = 100
	// mostStreams bounds a connection's, whatever they say.
	mostStreams = 1000
	// largestWindow is what a stream's may grow to.
	largestWindow = 16 << 20
	// suspectSilence is how long a connection must have been silent under a call that is given up, to be taken for dead.
	suspectSilence = 2 * time.Second
)

// h2Conn carries many calls at once.
type h2Conn struct {
	conn
	calls      map[uint32]*Call
	nextStream uint32
	maxStreams int

	reader      http2.Reader
	decoder     http2.Decoder
	head        http2.Head
	link        window.Link
	sawSettings bool
	heardAt     time.Duration

	encoder                     http2.Encoder
	sendWindow, firstSendWindow int64
	senders                     list.List[*Call] // those that have bytes, and a window for them
	sending                     bool
}

// h2Stream is a call's state on such a connection.
type h2Stream struct {
	id         uint32
	sendWindow int64
	window     window.Window
	received   int64
	reused     bool // its connection may have been stale when it began
}

func newH2Conn(base conn) *h2Conn {
	p := base.pool
	h := &h2Conn{
		conn: base, calls: map[uint32]*Call{}, nextStream: 1, maxStreams: p.streams,
		link:       window.NewLink(window.Default(), largestWindow, p.core.Clock()),
		sendWindow: http2.InitialWindow, firstSendWindow: http2.InitialWindow,
	}
	h.write(window.AppendOpening(http2.AppendSettings(append(h.buffer(), http2.Preface...),
		http2.Setting{ID: http2.EnablePush, Value: 0},
		http2.Setting{ID: http2.InitialWindowSize, Value: uint32(h.link.First())},
		http2.Setting{ID: http2.MaxHeaderListSize, Value: uint32(p.group.cfg.MaxHeaderBytes)},
	)))
	p.shared = append(p.shared, h)
	h.restIfIdle()
	return h
}

func (h *h2Conn) buffer() []byte { return h.pool.group.scratch }

func (h *h2Conn) write(out []byte) { h.pool.group.write(h.raw, out) }

func (h *h2Conn) hasRoom() bool { return len(h.calls) < h.maxStreams && !sockets.Closing(h.raw) }

func (h *h2Conn) begin(c *Call) {
	h.setResting(false)
	now := h.pool.core.Now()
	c.via, c.startedAt = h, now
	c.stream = h2Stream{id: h.nextStream, sendWindow: h.firstSendWindow, window: h.link.Open(now), reused: h.mayBeStale()}
	h.calls[h.nextStream] = c
	h.nextStream += 2
	c.holdBody()
	c.sentAll = c.closed && c.unsent() == 0 && len(c.trailer) == 0
	h.write(http2.EndHeaders(h.appendHead(http2.BeginHeaders(h.buffer()), c), 0, c.stream.id, c.sentAll))
	if h.nextStream > http2.MaxStream || h.expired() {
		h.retire()
	}
	h.sendBody(c)
}

func (h *h2Conn) appendHead(out []byte, c *Call) []byte {
	r, scheme := &c.Request, "https"
	if h.pool.origin.ServerName == "" {
		scheme = "http"
	}
	out = h.encoder.AppendField(h.encoder.AppendField(out, ":method", r.Method), ":scheme", scheme)
	out = h.appendFields(http2.AppendPath(h.encoder.AppendField(out, ":authority", r.Host), r.Target), r.Fields)
	if c.held {
		out = h.encoder.AppendField(out, "expect", "100-continue")
	}
	if c.statesLength() {
		out = http2.AppendLength(out, c.length())
	}
	return out
}

func (h *h2Conn) appendFields(out []byte, fields []Field) []byte {
	for _, f := range fields {
		out = h.encoder.AppendField(out, strings.ToLower(f.Name), f.Value)
	}
	return out
}

func (h *h2Conn) sendBody(c *Call) {
	switch {
	case c.via != h || c.sentAll || c.held || c.node.Linked():
	case c.unsent() == 0 && c.closed:
		h.sendEnd(c)
	case c.unsent() > 0 && c.stream.sendWindow > 0:
		h.senders.PushBack(&c.node)
		h.sendQueued()
	}
}

func (h *h2Conn) sendEnd(c *Call) {
	c.sentAll = true
	if len(c.trailer) == 0 {
		h.write(http2.AppendDataHeader(h.buffer(), c.stream.id, 0, true))
	} else {
		h.write(http2.EndHeaders(h.appendFields(http2.BeginHeaders(h.buffer()), c.trailer), 0, c.stream.id, true))
	}
}

// sendQueued lets the senders take turns.
func (h *h2Conn) sendQueued() {
	if h.sending {
		return
	}
	h.sending = true
	for h.senders.Front() != nil && h.sendWindow > 0 && !sockets.Full(h.raw) {
		c := h.senders.PopFront().Value
		if c.stream.sendWindow <= 0 { // the settings have shrunk it
			continue
		}
		p := c.takeBody(int(min(h.sendWindow, c.stream.sendWindow, http2.MaxPayload)))
		h.sendWindow, c.stream.sendWindow = h.sendWindow-int64(len(p)), c.stream.sendWindow-int64(len(p))
		c.sentAll = c.closed && c.unsent() == 0 && len(c.trailer) == 0
		h.write(append(http2.AppendDataHeader(h.buffer(), c.stream.id, len(p), c.sentAll), p...))
		h.sendBody(c)
	}
	h.sending = false
}

func (h *h2Conn) OnDrain(*reactor.Conn) { h.sendQueued() }

func (h *h2Conn) noteRead(c *Call) {
	if w := &c.stream.window; w.Due(c.unread()) {
		h.write(w.AppendGrant(h.buffer(), &h.link, c.stream.id, c.unread(), h.pool.core.Clock()))
	}
}

func (h *h2Conn) held(c *Call) int { return c.stream.window.Promised(&h.link, c.input.Cap()) }

func (h *h2Conn) cancel(c *Call) {
	h.write(http2.AppendReset(h.buffer(), c.stream.id, http2.Cancel))
	if h.heardAt <= c.startedAt && h.pool.core.Now()-c.startedAt > suspectSilence {
		h.retire() // or every later call would wait as long, until TCP gives up
	}
	h.detach(c)
}

// detach lets go of a call whose stream has closed.
func (h *h2Conn) detach(c *Call) {
	delete(h.calls, c.stream.id)
	h.senders.Remove(&c.node)
	h.pool.advance()
	h.restIfIdle()
}

func (h *h2Conn) restIfIdle() {
	switch {
	case len(h.calls) > 0 || sockets.Closing(h.raw):
	case h.retired || h.expired():
		h.close()
	default:
		h.setResting(true)
		sockets.SetReadTimeoutFrom(h.raw, h.pool.core.Now(), h.pool.group.cfg.IdleTimeout)
	}
}

// OnTimeout ignores one that was set before the calls at hand.
func (h *h2Conn) OnTimeout(*reactor.Conn) {
	if len(h.calls) == 0 {
		h.close()
	}
}

func (h *h2Conn) close() {
	h.write(http2.AppendGoAway(h.buffer(), 0, http2.NoError, ""))
	sockets.Dismiss(h.raw)
	h.retire()
}

func (h *h2Conn) retire() {
	if !h.retired {
		h.retired = true
		h.pool.shared = slices.DeleteFunc(h.pool.shared, func(other *h2Conn) bool { return other == h })
		h.pool.retire()
	}
}

func (h *h2Conn) OnEnd(raw *reactor.Conn) {
	raw.Close()
	h.loseAll(nil)
}

func (h *h2Conn) OnClose(_ *reactor.Conn, cause error) {
	h.setResting(false)
	h.loseAll(cmp.Or(cause, reactor.ErrClosed))
}

func (h *h2Conn) loseAll(cause error) {
	h.retire()
	for _, c := range h.callsAfter(0) {
		how := unanswered
		if c.stream.reused {
			how = stale
			h.pool.retireSilent(c.startedAt)
		}
		h.lose(c, how, cause)
	}
}

// retireSilent keeps a retry from the connections that may have died with its own, as they have not been heard since it began.
func (p *Pool) retireSilent(since time.Duration) {
	for _, h := range slices.Clone(p.shared) {
		if h.sawSettings && h.heardAt <= since {
			h.retire()
			h.restIfIdle()
		}
	}
}

// callsAfter returns, in order, the calls whose streams are above this one.
func (h *h2Conn) callsAfter(stream uint32) (calls []*Call) {
	for _, id := range slices.Sorted(maps.Keys(h.calls)) {
		if id > stream {
			calls = append(calls, h.calls[id])
		}
	}
	return calls
}

func (h *h2Conn) lose(c *Call, how loss, cause error) {
	if c.via != h { // the loss of an earlier one has ended it
		return
	}
	c.via = nil
	h.detach(c)
	if c.Reply.Status != 0 {
		c.Fail(withCause(errCut, cause))
	} else {
		c.lost(how, withCause(ErrNoReply, cause))
	}
}
