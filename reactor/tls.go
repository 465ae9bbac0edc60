package reactor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor/internal/tlsstream"
	"github.com/rota/rota/scheduler"
)

const notTLSReply = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n" +
	"This port speaks TLS: use https://, not http://.\n"

// AcceptTLS is for a listener's function, which returns its result. It runs the
// server's side of a handshake, then calls open for the connection's real handler.
// If the handshake fails, the connection is closed, and that is logged now and then.
//
// Give every connection the same cfg, so that a client can resume its session on any loop.
// Its callbacks run on other goroutines, and may block.
func (c *Conn) AcceptTLS(cfg *tls.Config, open func(*Conn) Handler) Handler {
	return c.startHandshake(tlsstream.Role{Config: cfg}, func(err error) {
		if err != nil {
			c.logRefusal(err)
			return
		}
		(&opening{c, open}).Run()
	})
}

func (c *Conn) logRefusal(err error) {
	l := c.Loop()
	log := func(level slog.Level, more ...slog.Attr) {
		attrs := []slog.Attr{slog.String("remote", c.RemoteAddr().String()), slog.Any("error", err)}
		l.Logger().LogAttrs(context.Background(), level, "a TLS handshake failed", append(attrs, more...)...)
	}
	if crash, ok := errors.AsType[*scheduler.PanicError](err); ok {
		log(slog.LevelError, slog.String("stack", crash.Stack))
	} else if !errors.Is(err, io.EOF) && !errors.Is(err, ErrClosed) { // health checks connect and leave
		l.refusals.Do(func() { log(slog.LevelWarn) })
	}
}

// DialTLS is [Loop.Dial] with a TLS handshake, which is over when the future settles.
// cfg may be nil. Without a ServerName, the certificate must name the host in address.
func (l *Loop) DialTLS(ctx context.Context, address string, cfg *tls.Config, h Handler) *scheduler.Future[*Conn] {
	cfg = cmp.Or(cfg, &tls.Config{})
	if cfg.ServerName == "" {
		cfg = cfg.Clone()
		to, _ := driver.ParseAddress(address) // Dial reports it
		cfg.ServerName, _, _ = net.SplitHostPort(to.Name)
	}
	return scheduler.Chain(l.Dial(ctx, address, nil), func(c *Conn) *scheduler.Future[*Conn] {
		future, settle := scheduler.NewFuture[*Conn](l.Loop)
		over := false
		unwatch := context.AfterFunc(ctx, func() {
			l.core.Deliver(seam.Func(func() {
				if !over {
					c.Abort(context.Cause(ctx))
				}
			}))
		})
		c.startHandshake(tlsstream.Role{Config: cfg, Client: true}, func(err error) {
			over = true
			unwatch()
			if err != nil {
				tasks.SettleFor(ctx, l.Loop, func() { settle(nil, fmt.Errorf("TLS handshake with %s: %w", address, err)) })
				return
			}
			if h != nil {
				c.handler = h
			}
			settle(c, nil)
		})
		return future
	})
}

// DialStreamTLS is [Loop.DialStream] with the handshake of [Loop.DialTLS].
func (l *Loop) DialStreamTLS(t *scheduler.Task, address string, cfg *tls.Config) (*Stream, error) {
	if err := tasks.MayAwait(t); err != nil {
		return nil, err
	}
	s := new(Stream)
	return s.awaitDial(t, l.DialTLS(t.Context(), address, cfg, (*streamEvents)(s)))
}

// TLS returns what the handshake agreed, or nil on a connection without TLS. The
// result is yours for ever, and must not be changed.
func (c *Conn) TLS() *tls.ConnectionState {
	c.Loop().offLoop.mu.Lock()
	defer c.Loop().offLoop.mu.Unlock()
	if s, ok := c.socket().(*tlsstream.Stream); ok {
		return s.State()
	}
	return nil
}

// handshaker is a connection's handler until its handshake is over.
type handshaker struct {
	Funcs
	conn     *Conn
	stream   *tlsstream.Stream
	then     func(error) // nil once called
	dialled  bool
	extended bool
}

func (c *Conn) startHandshake(role tlsstream.Role, then func(error)) *handshaker {
	l, h := c.Loop(), &handshaker{conn: c, then: then, dialled: role.Client}
	c.handler = h
	if c.is(batched) {
		c.Flush() // an earlier callback wrote it as plain text
	}
	h.stream = l.tlsHost.Wrap(c.stream, (*connEvents)(c), role, h.finish)
	c.setStream(h.stream)
	c.SetReadTimeout(l.cfg.HandshakeTimeout)
	return h
}

func (h *handshaker) finish(err error) {
	c, then := h.conn, h.then
	if then == nil {
		return
	}
	h.then, c.handler = nil, (Funcs{})
	if err == nil && c.closing() {
		err = c.closedErr()
	}
	c.SetReadTimeout(0)
	if bad, ok := errors.AsType[tls.RecordHeaderError](err); ok && bad.Conn != nil && looksLikeHTTP(bad.RecordHeader[:]) {
		if h.dialled {
			err = fmt.Errorf("the server answered in plain HTTP: %w", err)
		} else {
			h.stream.Refuse([]byte(notTLSReply))
			err = fmt.Errorf("the client sent plain HTTP: %w", err)
		}
	}
	if err != nil {
		c.closeIdle()
	}
	then(err)
}

// looksLikeHTTP looks for the start of a method or status line, where a record has a control byte.
func looksLikeHTTP(start []byte) bool {
	return strings.Trim(string(start[:len("GET")]), "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

// OnTimeout gives a handshake that is waiting for this side its time once more.
func (h *handshaker) OnTimeout(c *Conn) {
	if h.extended || h.stream.AwaitsPeer() {
		h.finish(ErrHandshakeTimeout)
		return
	}
	h.extended = true
	c.SetReadTimeout(c.Loop().cfg.HandshakeTimeout)
}

func (h *handshaker) OnClose(_ *Conn, err error) { h.finish(cmp.Or(err, ErrClosed)) }

var _ drain.Handler[*Conn] = (*handshaker)(nil)

// OnDraining shortens the wait for a client that says nothing.
func (h *handshaker) OnDraining(c *Conn) {
	c.SetReadTimeout(min(time.Second, c.Loop().cfg.HandshakeTimeout))
}
