// Package proxyproto reads the PROXY protocol header, of version 1 or 2, that a load balancer sends ahead of a connection's data.
package proxyproto

import (
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/wire/trustedproxy"
	"github.com/rota/rota/reactor"
)

var errNoTrustedProxy = errors.New(`no proxy is trusted: name at least one, such as "10.0.0.0/8"`)

// Opener returns the handler of a new connection. W is the worker that serves it.
type Opener[W any] = func(W, *reactor.Conn) reactor.Handler

// TakeOver gives a connection the handler that its last argument returns.
type TakeOver[W any] = func(W, *reactor.Conn, func(*reactor.Conn) reactor.Handler) reactor.Handler

// Wrap returns an opener that reads the header of each trusted peer before it calls next.
func Wrap[W any](trusted []string, next Opener[W], takeOver TakeOver[W]) (Opener[W], error) {
	proxies, err := trustedproxy.Parse(trusted)
	if err != nil {
		return nil, err
	}
	if proxies.Empty() {
		return nil, errNoTrustedProxy
	}
	shared := &listener[W]{next, takeOver, rate.NewLimiter(rate.Every(10*time.Second), 1)}
	return func(w W, c *reactor.Conn) reactor.Handler {
		// When next was wrapped twice, the outer reader may have had the header already.
		if _, hadHeader := c.Handler().(*reader[W]); hadHeader || !proxies.Has(c.RemoteAddr()) {
			return next(w, c)
		}
		r := &reader[W]{listener: shared, worker: w, conns: seam.Open(c.Loop())}
		c.SetReadTimeout(r.conns.Config().HandshakeTimeout)
		return r
	}, nil
}

// listener is what the readers of one listener share.
type listener[W any] struct {
	next       Opener[W]
	takeOver   TakeOver[W]
	refusalLog *rate.Limiter
}

// connControl is what a reader needs of the reactor's internals.
type connControl interface {
	Config() *reactor.Config
	Relay(c *reactor.Conn, local, remote net.Addr)
	Replay(c *reactor.Conn, p []byte)
	Dismiss(c *reactor.Conn)
}

// reader is a connection's handler until its header has arrived.
type reader[W any] struct {
	reactor.Funcs
	*listener[W]
	worker   W
	conns    connControl
	received []byte
}

var _ drain.Handler[*reactor.Conn] = (*reader[struct{}])(nil)

func (r *reader[W]) OnData(c *reactor.Conn, p []byte) {
	if len(r.received) > 0 {
		p = append(r.received, p...)
	}
	switch header, err := parseHeader(p); {
	case err != nil:
		r.refuse(c, p, err)
	case header.size == 0:
		r.received = append(r.received[:0], p...)
	default:
		if header.remote != nil {
			r.conns.Relay(c, header.local, header.remote)
		}
		r.handOver(c, p[header.size:])
	}
}

func (r *reader[W]) handOver(c *reactor.Conn, payload []byte) {
	c.SetReadTimeout(0)
	r.takeOver(r.worker, c, func(c *reactor.Conn) reactor.Handler {
		h := r.next(r.worker, c)
		if h == nil && c.Handler() == r {
			return reactor.Funcs{}
		}
		return h
	})
	r.conns.Replay(c, payload)
}

func (r *reader[W]) OnEnd(c *reactor.Conn) {
	if len(r.received) == 0 {
		c.Close() // health checks connect and leave
		return
	}
	r.refuse(c, r.received, io.ErrUnexpectedEOF)
}

func (r *reader[W]) OnTimeout(c *reactor.Conn) { r.refuse(c, r.received, reactor.ErrReadTimeout) }

func (r *reader[W]) OnDraining(c *reactor.Conn) {
	c.SetReadTimeout(min(time.Second, r.conns.Config().HandshakeTimeout))
}

func (r *reader[W]) refuse(c *reactor.Conn, received []byte, reason error) {
	if r.refusalLog.Allow() {
		// Quoted here, as a log's handler may pass control characters on.
		c.Loop().Logger().Warn("a trusted proxy sent no valid PROXY header",
			"remote", c.RemoteAddr().String(), "error", reason, "received", fmt.Sprintf("%+.64q", received))
	}
	r.conns.Dismiss(c)
}
