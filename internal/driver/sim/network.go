// Package sim is a seeded network in memory, for tests. It cuts reads and writes
// short, delays events, resets connections, and loses and reorders datagrams. It makes
// no system calls, so it runs on the virtual clock of testing/synctest.
//
// Like a kernel it has bounded buffers, and it answers with a reset when a
// socket is closed with input unread or is written to after its peer closed.
package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
)

// Faults says how badly a network behaves. Each chance is per operation, from 0 to 1.
type Faults struct {
	Short    float64 // a read or write moves only some of its bytes
	Delay    float64 // a loop hears of an event up to MaxDelay late
	Reset    float64 // a loop's read or write resets the connection
	Loss     float64 // a datagram vanishes
	Reorder  float64 // a datagram arrives up to MaxDelay late, so that others overtake it
	MaxDelay time.Duration
}

// Network implements [driver.Network].
type Network struct {
	faults Faults
	seed   uint64

	mu        sync.Mutex // guards every port and end
	ports     map[string]*port
	udpPorts  map[uint16][]*udpSocket
	serial    uint16
	open      int
	violation error
}

// New returns an empty network. Each connection draws its faults from its own
// stream of seed, so they do not depend on how other connections interleave.
func New(seed uint64, faults Faults) *Network {
	return &Network{faults: faults, seed: seed, ports: map[string]*port{}, udpPorts: map[uint16][]*udpSocket{}, serial: 30000}
}

// Open returns how many sockets and ports have not been closed.
func (n *Network) Open() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open + len(n.ports)
}

// Violated implements [driver.Checker].
func (n *Network) Violated(err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.violation == nil {
		n.violation = fmt.Errorf("%w\n%s", err, debug.Stack())
	}
}

// Violation returns the first assertion that failed in a loop, or nil.
func (n *Network) Violation() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.violation
}

// Listen implements [driver.Network].
func (n *Network) Listen(at driver.Address) (driver.Port, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if at.IsUDP() {
		return n.listenUDP(at)
	}
	p := &port{network: n, addr: n.resolve(at)}
	if n.ports[p.addr.String()] != nil {
		return nil, &net.OpError{Op: "listen", Net: at.Network, Addr: p.addr, Err: syscall.EADDRINUSE}
	}
	n.ports[p.addr.String()] = p
	return p, nil
}

// Dial implements [driver.Network].
func (n *Network) Dial(_ context.Context, to driver.Address) (driver.Socket, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	remote := n.resolve(to)
	p := n.ports[remote.String()]
	if p == nil {
		return nil, &net.OpError{Op: "dial", Net: to.Network, Addr: remote, Err: syscall.ECONNREFUSED}
	}
	near, far := n.newEnd(n.freeAddr(netip.IPv6Loopback())), n.newEnd(remote)
	near.peer, far.peer = far, near
	p.backlog = append(p.backlog, far)
	if p.notice != nil {
		p.notice.Post()
	}
	return near, nil
}

// resolve takes "every interface" and localhost to mean 127.0.0.1.
func (n *Network) resolve(at driver.Address) net.Addr {
	name := at.Name
	if host, port, _ := net.SplitHostPort(name); at.Network == "tcp" && (host == "" || strings.EqualFold(host, "localhost")) {
		name = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(name)
	switch {
	case err != nil:
		return &net.UnixAddr{Net: at.Network, Name: at.Name}
	case parsed.Port() == 0:
		return n.freeAddr(parsed.Addr())
	default:
		return net.TCPAddrFromAddrPort(parsed)
	}
}

func (n *Network) freeAddr(ip netip.Addr) net.Addr {
	n.serial++
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, n.serial))
}

func (n *Network) newEnd(addr net.Addr) *end {
	n.serial++
	n.open++
	return &end{network: n, addr: addr, changed: sync.NewCond(&n.mu), random: rand.New(rand.NewPCG(n.seed, uint64(n.serial)))}
}

type port struct {
	network *Network
	addr    net.Addr
	backlog []*end
	notice  *driver.Notice
}

func (p *port) Addr() net.Addr { return p.addr }

func (p *port) Accept() (driver.Socket, error) {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	if len(p.backlog) == 0 {
		return nil, nil
	}
	first := p.backlog[0]
	p.backlog = p.backlog[1:]
	return first, nil
}

func (p *port) Waiting() int {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	return len(p.backlog)
}

func (p *port) Close() error {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	delete(p.network.ports, p.addr.String())
	for _, waiting := range p.backlog {
		waiting.close(true)
	}
	p.backlog = nil
	return nil
}
