package driver

import (
	"net"
	"net/netip"
	"time"
)

// Sharing says whether a TCP or UDP port is one of several on an address, among which the kernel spreads peers.
type Sharing uint8

// The first of a group is bound alone, so that it fails if another program has the address.
const (
	Unshared Sharing = iota
	FirstShared
	FurtherShared
)

// Shared reports whether further ports can be bound to p's address.
func Shared(p Port) bool {
	group, ok := p.(interface{ Shared() bool })
	return ok && group.Shared()
}

// Sibling returns the address for a further port beside p, which was bound with this [Address.Family].
func Sibling(p Port, family string) Address {
	return Address{Network: p.Addr().Network(), Name: p.Addr().String(), Family: family, Sharing: FurtherShared}
}

// Importer is a [Network] that takes sockets from another process. The methods take over fd, even if they fail.
type Importer interface {
	ImportPort(fd int) (Port, error)
	ImportUDP(fd int) (DatagramPort, error)
	// ImportSocket is told the address of a TCP peer, which the kernel forgets at a reset.
	ImportSocket(fd int, remote netip.AddrPort) (Socket, error)
}

// Notifier is a [Poller] that can watch any socket.
type Notifier interface {
	// Notify has Dispatch call ready whenever something has arrived on fd. Call stop before closing that.
	Notify(fd int, ready func()) (stop func(), err error)
}

// Exporter is a [Port] or a [Socket] that can be sent to another process.
type Exporter interface {
	// Descriptor returns the descriptor. Closing a Socket's is the same as Close.
	Descriptor() int
}

// Detached is what another loop, of this process or another, needs to carry a connection on.
type Detached struct {
	Socket         Socket
	Unread, Unsent []byte
	Local, Remote  net.Addr // Local is nil unless a proxy gave both
	ReadTimeout    time.Duration
}
