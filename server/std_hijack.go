package server

import (
	"bufio"
	"net"

	"github.com/rota/rota/internal/blocking/netconn"
	"github.com/rota/rota/reactor"
)

// hijacker is the writer on HTTP/1, whose connection is the request's alone.
type hijacker struct{ *stdWriter }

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
	w.exchange.call(func() { conn, err = w.exchange.hijack() })
	if err != nil {
		return nil, nil, err
	}
	w.hijacked = true
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

// hijack leaves bytes that came with the request in the connection, where they are found with or without the bufio.Reader.
func (x *stdExchange) hijack() (conn net.Conn, err error) {
	var fetched []byte
	if x.body != nil {
		fetched = x.body.in.Withdraw()
		x.body.stop()
	}
	cancel := x.cancel
	x.r.timeline.Stream()
	err = x.r.owner.handOver(func(raw *reactor.Conn) reactor.Handler {
		dedicate(raw, x.r.forwardedClient())
		blocking, events := netconn.New(raw)
		conn, events.Closed = blocking, cancel
		events.OnData(raw, fetched)
		return events
	})
	return conn, err
}
