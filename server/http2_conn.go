package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"

	"github.com/rota/rota/internal/list"
	"github.com/rota/rota/internal/netconn"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// http2Preface is how a client begins that knows the server to speak HTTP/2.
const http2Preface = "PRI * HTTP/2.0"

// http2Conn is a connection that net/http's HTTP/2 server reads and writes, and whose
// requests come back to the loop. TLS stays on the loop, so net/http sees plain bytes.
// Each connection has an http.Server of its own, which is the only way to send it a GOAWAY.
type http2Conn struct {
	*netconn.Events
	service       *httpService
	raw           *reactor.Conn
	local, remote net.Addr
	tls           *tls.ConnectionState
	server        *http.Server

	exchanges list.List[*http2Exchange]
	goAway    *scheduler.Timer
	closed    bool
}

func (s *httpService) openHTTP2(raw *reactor.Conn) reactor.Handler {
	blocking, events := netconn.New(raw)
	c := &http2Conn{Events: events, service: s, raw: raw, local: blocking.LocalAddr(), remote: blocking.RemoteAddr(), tls: raw.TLS()}
	c.Closed = c.onClosed
	c.server = &http.Server{
		Handler: c, Protocols: new(http.Protocols),
		ReadHeaderTimeout: s.cfg.HeaderTimeout, IdleTimeout: s.cfg.IdleTimeout,
		MaxHeaderBytes: s.cfg.MaxHeaderBytes + s.cfg.MaxRequestLine,
		ErrorLog:       slog.NewLogLogger(raw.Loop().Logger().Handler(), slog.LevelDebug), // a client's mistakes
	}
	c.server.Protocols.SetUnencryptedHTTP2(true)
	_ = c.server.Serve(&loneListener{blocking, c.local}) // it starts a goroutine, and returns the listener's error at once
	return c
}

// OnDraining leaves a grace for requests that are on their way, as on HTTP/1.1. A response
// sends the GOAWAY sooner. It repeats, as net/http misses one that precedes the client's preface.
func (c *http2Conn) OnDraining(raw *reactor.Conn) {
	if c.goAway != nil {
		return
	}
	c.goAway = raw.Loop().SetInterval(c.service.cfg.drainGrace(), func() {
		atOnce, cancel := context.WithCancel(context.Background())
		cancel()
		_ = c.server.Shutdown(atOnce) // the worker does the waiting
	})
	for _, x := range c.exchanges.Values() {
		x.request.draining()
	}
}

func (c *http2Conn) onClosed(reason error) {
	if c.closed = true; c.goAway != nil {
		c.goAway.Stop()
	}
	for _, x := range c.exchanges.Values() {
		seam.Open(c.raw.Loop()).Retain(c.raw)
		x.fail(reason)
	}
}

func (c *http2Conn) forget(x *http2Exchange) {
	if c.exchanges.Remove(&x.node); c.exchanges.Front() == nil {
		seam.Open(c.raw.Loop()).Release(c.raw)
	}
}

// loneListener accepts one connection.
type loneListener struct {
	conn net.Conn
	addr net.Addr
}

func (l *loneListener) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *loneListener) Addr() net.Addr { return l.addr }
func (*loneListener) Close() error     { return nil }
