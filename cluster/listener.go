package cluster

import (
	"net"
	"sync/atomic"

	"github.com/rota/rota/internal/accept"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// Listener is an address that a cluster serves. Its methods are safe from any goroutine.
type Listener struct {
	listenerDoor //nolint:unused // reached through seam.Open

	cluster *Cluster
	index   int
	address string
	open    func(*Worker, *reactor.Conn) reactor.Handler
	problem error // with its settings, which the start reports
	bound   atomic.Pointer[net.Addr]

	limit, connections atomic.Int64
	closed             atomic.Bool

	// These belong to the dealer's loop.
	acceptor *accept.Acceptor
	next     int // whose turn it is
}

// Listen adds an address, in one of the forms that package reactor lists. open
// is called on a worker's loop for the handler of each new connection. Call
// Listen before Start, which binds the address and reports what is wrong with it.
func (c *Cluster) Listen(address string, open func(*Worker, *reactor.Conn) reactor.Handler) *Listener {
	if c.started.Load() {
		panic("cluster: a listener was added after the start")
	}
	ln := &Listener{cluster: c, index: len(c.listeners), address: address, open: open}
	*seam.Open(ln) = listenerPlumbing{ln}
	c.listeners = append(c.listeners, ln)
	return ln
}

// Addr returns the bound address, or nil before the start.
func (ln *Listener) Addr() net.Addr {
	if addr := ln.bound.Load(); addr != nil {
		return *addr
	}
	return nil
}

// Connections returns how many of this listener's connections are open.
func (ln *Listener) Connections() int { return int(ln.connections.Load()) }

// SetMaxConnections bounds this listener's connections, within
// [Config.MaxConnections]. Zero, the default, sets no bound of its own.
// Lowering it closes nothing.
func (ln *Listener) SetMaxConnections(n int) {
	if n < 0 {
		panic("cluster: SetMaxConnections was given a negative limit")
	}
	ln.limit.Store(int64(n))
	ln.cluster.dealer.roomMade()
}

func (ln *Listener) atLimit() bool {
	limit := ln.limit.Load()
	return limit > 0 && ln.connections.Load() >= limit ||
		ln.cluster.connections.Load() >= int64(ln.cluster.cfg.MaxConnections)
}

func (ln *Listener) count(delta int64) {
	ln.connections.Add(delta)
	if ln.cluster.connections.Add(delta); delta < 0 {
		ln.cluster.dealer.roomMade()
	}
}

// listenerTaker keeps the acceptor's methods out of a listener's API.
type listenerTaker Listener

func (t *listenerTaker) HasRoom() bool { return t.cluster.dealer.hasRoom((*Listener)(t)) }

func (t *listenerTaker) Take(socket driver.Socket) {
	ln := (*Listener)(t)
	ln.count(1)
	t.cluster.dealer.first = ln.index + 1
	t.cluster.dealer.deal(arrival{socket, ln})
}
