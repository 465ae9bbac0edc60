package server

import (
	"net"
	"sync"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/blocking/netconn"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor"
)

// NetListener returns a listener on address for a server that is not Rota's, such as
// grpc-go's. Call it before Start; Accept may be called at once, and Addr is the bound
// address after the start. Its connections count towards [Config.MaxConnections], and
// the workers' loops do their I/O, under [Config.WriteTimeout] or a later write deadline.
// They have CloseWrite, but are no [*net.TCPConn].
//
// A graceful stop waits for them to be closed, so stop that server when [Server.Draining] ends,
// which it does at a reload too. In a primary, no connection ever arrives.
// Accept fails with [net.ErrClosed] once the listener is closed, or the server has stopped.
// Close resets the connections that were not accepted. It does not wait for a loop, so the
// port is free a moment after it returns.
func (s *Server) NetListener(address string) *NetListener {
	ln := &NetListener{address: address}
	ln.changed.L = &ln.mu
	ln.Listener = s.listen(address, ln.open)
	s.netListeners = append(s.netListeners, ln)
	return ln
}

// NetListener is a [net.Listener] that has the settings of any other.
type NetListener struct {
	*cluster.Listener
	address string

	mu      sync.Mutex
	changed sync.Cond
	waiting list.List[*netconn.Conn] // the limit on connections bounds it
	closed  bool
}

func (ln *NetListener) open(_ *cluster.Worker, raw *reactor.Conn) reactor.Handler {
	conn, events := netconn.New(raw)
	place := &list.Node[*netconn.Conn]{Value: conn}
	events.Closed = func(error) {
		ln.mu.Lock()
		defer ln.mu.Unlock()
		ln.waiting.Remove(place)
	}
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.closed {
		raw.Abort(net.ErrClosed)
		return events
	}
	ln.waiting.PushBack(place)
	ln.changed.Signal()
	return events
}

// Accept implements [net.Listener].
func (ln *NetListener) Accept() (net.Conn, error) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	for !ln.closed {
		if first := ln.waiting.PopFront(); first != nil {
			return first.Value, nil
		}
		ln.changed.Wait()
	}
	return nil, &net.OpError{Op: "accept", Net: ln.Addr().Network(), Addr: ln.Addr(), Err: net.ErrClosed}
}

// Close implements [net.Listener].
func (ln *NetListener) Close() error {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.closed {
		return net.ErrClosed
	}
	ln.closed = true
	ln.changed.Broadcast()
	for ln.waiting.Front() != nil {
		netconn.Reset(ln.waiting.PopFront().Value) // a FIN would say that its request was read
	}
	seam.Open(ln.Listener).Close()
	return nil
}

// Addr returns the bound address or, before the start, the one that was asked for.
func (ln *NetListener) Addr() net.Addr {
	if bound := ln.Listener.Addr(); bound != nil {
		return bound
	}
	asked, err := driver.ParseAddress(ln.address)
	if err != nil { // Start reports it
		return unboundAddr{"tcp", ln.address}
	}
	return unboundAddr{asked.Network, asked.Name}
}

// unboundAddr is an address as it was asked for.
type unboundAddr struct{ network, name string }

func (a unboundAddr) Network() string { return a.network }

func (a unboundAddr) String() string { return a.name }
