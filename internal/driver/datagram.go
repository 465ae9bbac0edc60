package driver

import (
	"net/netip"
)

const (
	// DatagramRoom is more than any datagram can hold.
	DatagramRoom = 1 << 16
	// MaxUnsentDatagrams bounds what waits for room in a socket's send buffer.
	MaxUnsentDatagrams = 8192
	// MaxUnsentBytes bounds their size together.
	MaxUnsentBytes = 4 << 20
)

// Datagram is one UDP datagram. An IPv4 address in it is never mapped into IPv6.
type Datagram struct {
	Data []byte
	// Peer is where it came from, or is to go. A dialled socket ignores it when sending.
	Peer netip.AddrPort
	// Local is the address that it arrived at, or is to leave from. It is zero unless the socket is bound to a wildcard.
	Local netip.Addr
	// Truncated says that Data is only its start.
	Truncated bool
	// Broadcast says that it was sent to a broadcast or multicast address. Every socket of a shared port gets a copy.
	Broadcast bool
}

// KernelQueue is the state of a UDP socket's receive buffer. It is zero where the system does not tell.
type KernelQueue struct {
	Used, Size int
	// Drops counts from the socket's creation, in whichever process, and wraps around.
	Drops uint32
}

// DatagramPort is the [Port] of a UDP address.
type DatagramPort interface {
	Port
	// KernelQueue is safe from any goroutine, until the port is closed.
	KernelQueue() KernelQueue
}

// DatagramSocket is a UDP port that a loop has adopted. No method blocks.
type DatagramSocket interface {
	DatagramPort
	// SetReading(false) leaves further datagrams to the kernel. Those that were read ahead are still reported.
	SetReading(on bool)
	// Send returns how many datagrams it has sent or given up on, and keeps none of their bytes.
	// If that is not all, [DatagramEvents.Writable] follows.
	Send(batch []Datagram) int
	// Holding reports whether the driver has datagrams of its own, read ahead or still to be sent.
	Holding() bool
	SetReadBuffer(bytes int) error
}

// DatagramEvents receives what happened to a UDP socket, during Dispatch. No error ends the socket, and no event follows its Close.
type DatagramEvents interface {
	// Received lends up to [Batch] datagrams until it returns.
	Received(batch []Datagram)
	Writable()
	// Failed reports an error of the network, such as a port that was found closed. It may also come during Send.
	Failed(err error)
	// SendFailed reports one datagram that was given up on. It may also come during Send.
	SendFailed(err error)
}
