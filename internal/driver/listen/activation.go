package listen

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
)

// passed is a descriptor that systemd gave this process.
type passed struct {
	file  *os.File
	addr  net.Addr // nil unless it is a listening stream socket or a UDP one
	taken bool
}

// The environment is read at the first Bind, and not at import, so that a program can read it first.
var (
	allPassed = sync.OnceValue(readPassed)
	taking    sync.Mutex
)

// activate claims the socket that systemd passed for at. It returns nil if at is an ordinary address that has none.
func activate(at driver.Address) (*passed, error) {
	if at.Network == driver.Systemd || at.Network == driver.SystemdUDP {
		if p := take(at, func(p *passed) bool { return p.file.Name() == at.Name }); p != nil {
			return p, nil
		}
		return nil, fmt.Errorf("listen on systemd:%s: %w", at.Name, whyNotPassed(at))
	}
	if len(allPassed()) == 0 {
		return nil, nil
	}
	return takeBoundTo(at), nil
}

// suits reports whether p is of the kind that at asks for. A unit can give both kinds one name.
func (p *passed) suits(at driver.Address) bool {
	return p.addr != nil && at.IsUDP() == (p.addr.Network() == "udp")
}

// take claims the first free socket that suits at, and matches.
func take(at driver.Address, matches func(*passed) bool) *passed {
	taking.Lock()
	defer taking.Unlock()
	for _, p := range allPassed() {
		if p.suits(at) && !p.taken && matches(p) {
			p.taken = true
			return p
		}
	}
	return nil
}

func takeBoundTo(at driver.Address) *passed {
	if at.Network == "unix" {
		return take(at, func(p *passed) bool { return p.addr.Network() == "unix" && samePath(p.addr.String(), at.Name) })
	}
	want, err := net.ResolveTCPAddr("tcp", at.Name) // a UDP address reads the same
	if err != nil {
		return nil // binding reports it
	}
	takeOn := func(matches func(net.IP) bool) *passed {
		return take(at, func(p *passed) bool {
			ip, ok := p.addr.(interface{ AddrPort() netip.AddrPort })
			return ok && int(ip.AddrPort().Port()) == want.Port && matches(ip.AddrPort().Addr().AsSlice())
		})
	}
	if p := takeOn(want.IP.Equal); p != nil || want.IP != nil && !want.IP.IsUnspecified() {
		return p
	}
	return takeOn(net.IP.IsUnspecified) // package net reads every wildcard as both families
}

// samePath sees through links, such as /var/run. An abstract socket has only its name.
func samePath(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || cmp.Or(firstErr, secondErr) == nil && os.SameFile(first, second)
}

func whyNotPassed(at driver.Address) error {
	taking.Lock()
	defer taking.Unlock()
	var names []string
	for _, p := range allPassed() {
		if p.file.Name() == at.Name && p.suits(at) {
			return errors.New("another listener has taken that socket")
		}
		names = append(names, p.file.Name())
	}
	switch {
	case len(names) == 0:
		return errors.New("systemd passed this process no sockets: start it through its .socket unit")
	case slices.Contains(names, at.Name) && at.IsUDP():
		return errors.New("it is not a UDP socket: its unit needs ListenDatagram= with a port")
	case slices.Contains(names, at.Name):
		return errors.New("it is not a listening stream socket: its unit needs ListenStream= and Accept=no")
	default:
		return fmt.Errorf("systemd passed no socket with that FileDescriptorName, only %q", names)
	}
}

func (p *passed) listen() (*Bound, error) {
	bound, err := inherit(p.file)
	if err != nil {
		return nil, fmt.Errorf("listen on %v, which systemd passed: %w", p.addr, err)
	}
	if tcp, ok := bound.Listener.(*net.TCPListener); ok {
		sockets.BoundUnsentOn(tcp)
	}
	return bound, nil
}
