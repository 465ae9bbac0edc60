// Package h2std serves HTTP/2 by a bridge to net/http, which reads and writes the frames on its own
// goroutines. Each stream comes back to the loop as a task, and is the transport of its request.
package h2std

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/blocking/netconn"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/hooks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
)

const (
	// A connection's window has room for those of all its streams. Otherwise uploads
	// that wait for a permit would fill it, and starve the one that holds the permit.
	maxStreams   = 100
	streamWindow = 128 << 10
)

// Available is false if net/http's HTTP/2 was switched off, as by GODEBUG=http2server=0.
var Available = sync.OnceValue(func() bool {
	probe := new(http.Server)
	_ = probe.Serve(&loneListener{addr: new(net.TCPAddr)}) // it sets HTTP/2 up, and finds nobody to accept
	return len(probe.TLSNextProto) > 0
})

// conn is a connection that net/http's HTTP/2 server reads and writes, and whose
// requests come back to the loop. TLS stays on the loop, so net/http sees plain bytes.
// Each connection has an http.Server of its own, which is the only way to send it a GOAWAY.
type conn struct {
	*netconn.Events
	service       *exchange.Service
	raw           *reactor.Conn
	local, remote net.Addr
	tls           *tls.ConnectionState
	server        *http.Server
	wire          *noticeConn

	exchanges list.List[*stream]
	// goAway runs while the connection is idle or draining. It repeats, as net/http misses a GOAWAY that precedes the client's
	// preface. net/http's own idle timer restarts when a connection dies with a stream open, and keeps all of it in memory.
	goAway           *scheduler.Timer
	draining, closed bool
	writeDeadline    time.Time // the latest that a handler has set since the connection was last idle
}

var (
	_ hooks.WriteDeadline[*reactor.Conn] = (*conn)(nil)
	_ drain.Handler[*reactor.Conn]       = (*conn)(nil)
)

// Open returns the handler of a connection whose input begins with the preface.
func Open(s *exchange.Service, raw *reactor.Conn) reactor.Handler {
	blocking, events := netconn.New(raw)
	c := &conn{Events: events, service: s, raw: raw, local: blocking.LocalAddr(), remote: blocking.RemoteAddr(), tls: raw.TLS()}
	c.Closed, c.wire = c.onClosed, &noticeConn{Conn: blocking, lock: make(chan struct{}, 1)}
	c.server = &http.Server{
		Handler: c, Protocols: new(http.Protocols),
		ReadHeaderTimeout: s.Cfg.HeaderTimeout,
		MaxHeaderBytes:    s.Cfg.HeaderBytes + s.Cfg.RequestLine,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: (maxStreams + 1) * streamWindow,
		},
		ErrorLog: slog.NewLogLogger(raw.Loop().Logger().Handler(), slog.LevelDebug), // a client's mistakes
	}
	c.server.Protocols.SetUnencryptedHTTP2(true)
	c.goAway = raw.Loop().SetInterval(s.Cfg.IdleTimeout, func() {
		atOnce, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.server.Shutdown(atOnce) // it goes on without being waited for
	})
	_ = c.server.Serve(&loneListener{c.wire, c.local}) // it starts a goroutine, and returns the listener's error at once
	return c
}

// OnDraining tells the client to open no more streams, and serves those that come within a grace.
func (c *conn) OnDraining(raw *reactor.Conn) {
	if c.draining || c.closed {
		return
	}
	c.draining = true
	go c.wire.giveNotice()
	c.goAway.Reset(c.service.Drain.Grace(raw))
	for _, x := range c.exchanges.Values() {
		x.request.Draining()
	}
}

func (c *conn) onClosed(cause error) {
	c.closed = true
	c.goAway.Stop()
	for _, x := range c.exchanges.Values() {
		session.Sockets.Retain(c.raw)
		x.fail(cause)
	}
}

// admit reports whether there is room for x, as there always is for a connection's only stream.
func (c *conn) admit(x *stream) bool {
	alone, limits := c.exchanges.Front() == nil, c.service.Shared()
	c.exchanges.PushBack(&x.node)
	if !c.draining {
		c.goAway.Stop()
	}
	return alone || limits.ExtraStreams.Add(1) <= limits.MaxExtraStreams
}

func (c *conn) forget(x *stream) {
	c.exchanges.Remove(&x.node)
	if c.exchanges.Front() != nil {
		c.service.Shared().ExtraStreams.Add(-1)
		return
	}
	if !c.draining && !c.closed {
		c.goAway.Reset(c.service.Cfg.IdleTimeout)
	}
	session.Sockets.Release(c.raw)
}

// loneListener accepts one connection.
type loneListener struct {
	conn net.Conn
	addr net.Addr
}

func (l *loneListener) Accept() (conn net.Conn, err error) {
	conn, l.conn = l.conn, nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *loneListener) Addr() net.Addr { return l.addr }

func (*loneListener) Close() error { return nil }
