package driver

import "net/netip"

// Connector is a [Network] that can begin a TCP connection without blocking.
type Connector interface {
	// Connect returns a socket whose stream reports Sent(0) once it is connected, or else Failed.
	Connect(to netip.AddrPort) (Socket, error)
}
