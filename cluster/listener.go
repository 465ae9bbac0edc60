package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rota/rota/cluster/internal/proxyproto"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
)

type opener = func(*Worker, *reactor.Conn) reactor.Handler

// Listener is an address that a cluster serves. Its methods are safe from any goroutine.
type Listener struct {
	listenerHidden //nolint:unused // reached through package seam

	cluster  *Cluster
	index    int
	address  string
	open     opener
	serveUDP udpOpener                                   // nil unless it is a UDP listener, which has no open
	reopen   func(*Worker, *reactor.Conn, drain.Arrival) // for a connection from another worker; nil if they cannot move
	protocol string                                      // of those, which both workers must speak
	useKeys  func([][32]byte)
	moveTLS  func() // nil unless it has TLS
	problem  error  // with its settings, which the start reports
	bound    atomic.Pointer[net.Addr]

	limit, connections atomic.Int64
	ownDrainTimeout    atomic.Int64
	closed             atomic.Bool
}

// Listen adds an address, in one of the forms that package reactor lists. open
// is called on a worker's loop for the handler of each new connection. Call
// Listen before Start, which binds the address and reports what is wrong with it.
func (c *Cluster) Listen(address string, open func(*Worker, *reactor.Conn) reactor.Handler) *Listener {
	c.mustNotHaveStarted("a listener was added")
	ln := &Listener{cluster: c, index: len(c.listeners), address: address, open: open}
	*seam.Open(ln) = listenerInternals{ln}
	c.listeners = append(c.listeners, ln)
	return ln
}

func (c *Cluster) mustNotHaveStarted(what string) {
	if c.started.Load() {
		panic("cluster: " + what + " after the start")
	}
}

func (ln *Listener) check() error {
	if ln.serveUDP != nil {
		return ln.problem
	}
	if ln.open == nil {
		return errors.New("the function that opens connections is nil")
	}
	if _, err := driver.ParseAddress(ln.address); strings.HasPrefix(ln.address, driver.UDPScheme) {
		return err // or a primary would bind it for datagrams
	}
	return ln.problem
}

func (ln *Listener) family() string {
	at, _ := driver.ParseListener(ln.address) // binding has accepted it
	return at.Family
}

// Addr returns the bound address, or nil before the start.
func (ln *Listener) Addr() net.Addr {
	if addr := ln.bound.Load(); addr != nil {
		return *addr
	}
	return nil
}

// Connections returns how many of this listener's connections are open in this process.
func (ln *Listener) Connections() int { return int(ln.connections.Load()) }

// SetMaxConnections bounds this listener's connections in each process, within
// [Config.MaxConnections]. Zero, the default, sets no bound of its own.
// Lowering it closes nothing, until a new client needs an idle connection to make way.
func (ln *Listener) SetMaxConnections(n int) {
	if n < 0 {
		panic("cluster: SetMaxConnections was given a negative limit")
	}
	ln.limit.Store(int64(n))
	ln.cluster.listenersChanged()
}

// SetDrainTimeout gives this listener's connections a longer or shorter
// time than [Config.DrainTimeout], which zero stands for. Its TCP connections then
// stay for most of that time, however quiet they are. Call it before Start.
func (ln *Listener) SetDrainTimeout(d time.Duration) {
	ln.cluster.mustNotHaveStarted("SetDrainTimeout was called")
	if d < 0 {
		panic("cluster: SetDrainTimeout was given a negative time")
	}
	ln.ownDrainTimeout.Store(int64(d))
}

// SetProxyProtocol makes the trusted peers begin each connection with a PROXY protocol
// header, of version 1 or 2, whose addresses become the connection's. One that sends anything
// else, or takes longer than [reactor.Config.HandshakeTimeout], is closed. Other peers are
// served under their own addresses, and nothing that they send is taken for a header.
//
// An entry is an IP address, a network such as "10.0.0.0/8", "unix" for any peer of a Unix
// socket, or a list of those with commas. A further call trusts further peers. Call it
// before Start, which reports a bad or empty list, and from one goroutine at a time.
func (ln *Listener) SetProxyProtocol(trusted ...string) {
	ln.cluster.mustNotHaveStarted("SetProxyProtocol was called")
	open, err := proxyproto.Wrap(trusted, ln.open, (*Worker).takeOver)
	if ln.serveUDP != nil {
		err = errors.New("a UDP listener cannot use it")
	}
	if err != nil {
		ln.problem = errors.Join(ln.problem, fmt.Errorf("PROXY protocol: %w", err))
	} else if ln.open != nil { // or else Start reports that
		ln.open = open
	}
}

// MoveTLS lets a TLS listener's connections move to another worker process at a reload, as plain ones do. After a
// handshake of TLS 1.3, Rota's own record layer then takes over from crypto/tls, and at a move the connection's
// keys pass through the primary. Call it before Start, which reports a listener that has no TLS.
func (ln *Listener) MoveTLS() {
	ln.cluster.mustNotHaveStarted("MoveTLS was called")
	if ln.moveTLS == nil {
		ln.problem = errors.Join(ln.problem, errors.New("MoveTLS was called, but it has no TLS"))
		return
	}
	ln.moveTLS()
}

func (ln *Listener) drainTimeout() time.Duration {
	return cmp.Or(time.Duration(ln.ownDrainTimeout.Load()), ln.cluster.cfg.DrainTimeout)
}

// grace is how long a drain waits for a quiet connection, since its next message may be on its way.
func (ln *Listener) grace() time.Duration { return min(time.Second, ln.drainTimeout()/4) }

// room returns how many more connections the limits allow.
func (ln *Listener) room() int {
	own, shared := ln.rooms()
	return int(max(min(own, shared), 0))
}

// rooms returns what its own limit and the process's allow. Either can be negative.
func (ln *Listener) rooms() (own, shared int64) {
	return cmp.Or(ln.limit.Load(), math.MaxInt64) - ln.connections.Load(), int64(ln.cluster.cfg.MaxConnections) - ln.cluster.connections.Load()
}

func (ln *Listener) logLimit(on *reactor.Loop) {
	on.Logger().Warn("at the connection limit; new clients wait, or idle ones make way", "address", ln.Addr().String(), "connections", ln.Connections())
}

func (ln *Listener) count(delta int64) {
	ln.connections.Add(delta)
	ln.cluster.connections.Add(delta)
	if delta < 0 {
		for _, a := range ln.cluster.acceptLoops {
			a.roomMade()
		}
	}
}

// listenersChanged follows a new limit or a close. Until the loops exist, the start will see those.
func (c *Cluster) listenersChanged() {
	if !c.loopsMade.Load() {
		return
	}
	if c.supervisor != nil {
		c.supervisor.ClosePorts()
	}
	for _, a := range c.acceptLoops {
		a.post(a.applyListenerCloses)
		a.roomMade()
	}
	if c.role == WorkerProcess {
		w := c.workers[0]
		w.post(w.primary.reportSoon)
	}
}

func (c *Cluster) addresses() (addresses []string) {
	for _, ln := range c.listeners {
		addresses = append(addresses, ln.address)
	}
	return addresses
}
