package stdhttp

import (
	"bufio"
	"net"

	"github.com/rota/rota/internal/blocking/netconn"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

// hijacker is the writer on HTTP/1, whose connection is the request's alone.
type hijacker struct{ *responseWriter }

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.unusable(); err != nil {
		return nil, nil, err
	}
	if w.head.status != 0 {
		if !w.sealed {
			w.head.precedesHijack = true
		}
		if err := w.flush(); err != nil {
			return nil, nil, err
		}
	}
	var conn net.Conn
	err := net.ErrClosed
	w.call.inTask(func() { conn, err = w.call.hijack() })
	if err != nil {
		return nil, nil, err
	}
	w.hijacked = true
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

// hijack leaves bytes that came with the request in the connection, where they are found with or without the bufio.Reader.
func (x *Call) hijack() (conn net.Conn, err error) {
	var fetched []byte
	if x.body != nil {
		fetched = x.body.in.Withdraw()
		x.body.stop()
	}
	cancel := x.cancel
	x.r.BecomeStream()
	if x.r.Outer != nil {
		return x.r.Outer.Hijack()
	}
	err = x.r.Owner.HandOver(func(raw *reactor.Conn) reactor.Handler {
		exchange.SetForwardedAddr(raw, x.r.ForwardedClient())
		blocking, events := netconn.New(raw)
		conn, events.Closed = blocking, func(cause error) { cancel(asCanceled(cause)) }
		events.OnData(raw, fetched)
		return events
	})
	return conn, err
}
