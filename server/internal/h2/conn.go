package h2

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

var (
	errConnectionClosed = errors.New("the client closed the HTTP/2 connection")
	errFrameTimeout     = &http2.Error{Code: http2.ProtocolError, Reason: "a frame or a header block took too long"}
)

// conn is one connection. Whatever changes it from outside ends with a call of settle.
type conn struct {
	service *Service
	raw     *reactor.Conn
	tls     *tls.ConnectionState
	local   net.Addr // nil until an http.Handler needs it
	remote  string

	phase      phase
	timeout    timeoutKind
	streams    []*stream // the open ones, by identifier
	lastStream uint32    // the highest that the client has used
	lastReset  uint32    // the highest that was reset from this side

	input
	output
	handlers
	shutdown
}

// input is what reading frames needs.
type input struct {
	preface     string // what is still to come of it
	sawSettings bool
	reader      http2.Reader
	decoder     http2.Decoder
	account     budget.Account // for the reader

	link           window.Link
	received       int64  // DATA bytes
	lastBeforeRead uint32 // lastStream, before the input at hand

	resets, controlFrames allowance
}

// A connection goes through these in order, and may skip any.
type phase uint8

const (
	serving   phase = iota
	notified        // the first GOAWAY was sent
	finishing       // no more streams are accepted, and it closes after the last
	closed          // nothing more is read or sent
)

var (
	_ hooks.WriteDeadline[*reactor.Conn] = (*conn)(nil)
	_ hooks.KeepAlive[*reactor.Conn]     = (*conn)(nil)
	_ drain.Handler[*reactor.Conn]       = (*conn)(nil)
)

func (c *conn) OnData(_ *reactor.Conn, p []byte) {
	c.busy, c.heard = true, true
	err := c.receive(p)
	c.busy = false
	if s := c.service; s.newStreams > 0 {
		s.meter.Streams.Add(s.newStreams)
		s.newStreams = 0
	}
	if err != nil {
		c.fail(err)
		return
	}
	if held := c.reader.Held(); held > 0 || c.account.Bytes() > 0 {
		c.account.Set(c.service.Core.Ledger(), (*connInput)(c), held)
		c.account.Moved(len(p))
	}
	c.settle()
	if c.service.runner.BatchWaits() {
		c.service.runner.CatchUp()
	}
}

// OnEnd means that the client has left, as it could no longer open a window. Handlers whose replies are complete run on.
func (c *conn) OnEnd(*reactor.Conn) {
	c.phase = max(c.phase, finishing)
	c.closeStreams(errConnectionClosed)
	for _, x := range c.running.Values() {
		x.clientFinished()
	}
	c.settle()
}

func (c *conn) OnDrain(*reactor.Conn) {
	c.drained()
	c.settle()
}

func (c *conn) OnTimeout(*reactor.Conn) {
	expired := c.timeout
	c.timeout = noTimeout
	if expired == frameTimeout {
		c.fail(errFrameTimeout)
		return
	}
	c.beginShutdown()
	c.settle()
}

func (c *conn) OnClose(_ *reactor.Conn, err error) {
	c.service.meter.Open.Add(-1)
	c.abandon(cmp.Or(err, reactor.ErrClosed))
	if c.live > 0 {
		session.Sockets.Retain(c.raw) // so that the limit on connections bounds handlers too, and a stop waits for them
	}
	c.retained, c.busy = true, false
}

// fail ends the connection for a mistake of the client's.
func (c *conn) fail(err *http2.Error) {
	c.raw.Loop().Logger().Debug("closing an HTTP/2 connection", "client", c.raw.RemoteAddr(), "error", err)
	c.service.meter.GoAway(goAwayReason(err))
	c.out = http2.AppendGoAway(c.buffer(), c.lastAccepted(), err.Code, err.Reason)
	c.commit()
	c.raw.Close()
	c.abandon(err)
}

func goAwayReason(err *http2.Error) metrics.GoAway {
	switch {
	case err == errResetFlood:
		return metrics.GoAwayResetFlood
	case err == errControlFlood:
		return metrics.GoAwayControlFlood
	case err == errFrameTimeout:
		return metrics.GoAwayTimeout
	case err.Code == http2.EnhanceYourCalm:
		return metrics.GoAwayOversized
	default:
		return metrics.GoAwayProtocol
	}
}

// abandon ends every stream, and cancels every handler.
func (c *conn) abandon(cause error) {
	c.phase = closed
	c.closeStreams(cause)
	for _, x := range c.running.Values() {
		x.fail(cause)
	}
	c.reader = http2.Reader{}
	c.account.Release()
	c.stopGrace()
	c.countStreams()
}

func (c *conn) closeStreams(cause error) {
	for len(c.streams) > 0 {
		c.streams[len(c.streams)-1].close(cause)
	}
}

// settle does all that the connection's state calls for. It does nothing while an outer call is yet to settle.
func (c *conn) settle() {
	if c.busy {
		return
	}
	if c.phase != closed {
		c.startHandlers()
		c.sendQueued()
	}
	c.commit()
	c.countStreams()
	switch {
	case c.phase == closed:
		if c.retained && c.live == 0 {
			session.Sockets.Release(c.raw)
		}
	case c.phase == finishing && c.live == 0:
		c.finishShutdown()
	default:
		c.updateTimeout()
	}
}

// timeoutKind is what the connection's read timeout is running for.
type timeoutKind uint8

const (
	noTimeout timeoutKind = iota
	frameTimeout
	idleTimeout
	spentTimeout // it is running for something that has ended
)

func (c *conn) updateTimeout() {
	kind, length := noTimeout, time.Duration(0)
	switch cfg := &c.service.Cfg; {
	case !c.sawSettings || c.reader.Unfinished():
		kind, length = frameTimeout, cfg.HeaderTimeout
	case c.live == 0:
		kind, length = idleTimeout, cfg.IdleTimeout
	}
	if kind != c.timeout {
		c.timeout = kind
		c.raw.SetReadTimeout(length)
	}
}

func (c *conn) indexOf(id uint32) (i int, found bool) {
	if len(c.streams) > 0 && c.streams[0].id == id { // streams mostly end in order
		return 0, true
	}
	return slices.BinarySearchFunc(c.streams, id, func(x *stream, id uint32) int { return cmp.Compare(x.id, id) })
}

// find returns nil unless that stream is open.
func (c *conn) find(id uint32) *stream {
	if i, found := c.indexOf(id); found {
		return c.streams[i]
	}
	return nil
}

func (c *conn) remove(x *stream) {
	const keptCapacity = 32
	i, _ := c.indexOf(x.id)
	c.streams = slices.Delete(c.streams, i, i+1)
	if len(c.streams) == 0 && cap(c.streams) > keptCapacity {
		c.streams = nil
	}
}

// connInput is a connection as the holder of a frame that has partly arrived.
type connInput conn

func (c *connInput) Evict() { c.raw.Abort(budget.ErrExhausted) }

func (c *connInput) AwaitsPeer() bool { return !c.congested }
