package listen

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/sockets"
)

// udpReadBuffer holds a burst, and what arrives while a socket changes workers. Linux caps it at net.core.rmem_max.
const udpReadBuffer = 4 << 20

// UDP is a UDP socket of the operating system, and a [driver.DatagramPort].
type UDP struct {
	*net.UDPConn
	shared bool
}

// BindUDP is [Bind] for datagrams.
func BindUDP(at driver.Address) (*UDP, error) {
	if p, err := activate(at); err != nil {
		return nil, err
	} else if p != nil {
		u, err := inheritUDP(p.file)
		if err != nil {
			return nil, fmt.Errorf("listen on %v, which systemd passed: %w", p.addr, err)
		}
		return u.tuned(), nil
	}
	var cfg net.ListenConfig
	if at.Sharing == driver.FurtherShared {
		cfg.Control = func(_, _ string, raw syscall.RawConn) error { return sockets.ReusePort(raw) }
	}
	conn, err := cfg.ListenPacket(context.Background(), "udp"+at.Family, at.Name)
	if err != nil {
		return nil, err
	}
	u := &UDP{UDPConn: conn.(*net.UDPConn)}
	if err := u.joinGroup(at.Name); err != nil {
		return nil, errors.Join(fmt.Errorf("listen on %s: cannot join the multicast group: %w", at.Name, err), u.Close())
	}
	if at.Sharing == driver.FirstShared && !isBroadcast(u.Addr().(*net.UDPAddr).IP) {
		raw, _ := u.SyscallConn()                // it fails only without a socket
		u.shared = sockets.ReusePort(raw) == nil // or else one worker reads all
	}
	return u.tuned(), nil
}

// isBroadcast reports whether ip is a broadcast address. Each socket that is bound to one gets a copy of every datagram.
func isBroadcast(ip net.IP) bool {
	if ip.To4() == nil || ip.IsUnspecified() {
		return false
	}
	own, _ := net.InterfaceAddrs() // without them, only 255.255.255.255 is known
	return ip.Equal(net.IPv4bcast) || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		if !ok || !network.Contains(ip) {
			return false
		}
		ones, bits := network.Mask.Size()
		hosts := uint32(1)<<(bits-ones) - 1
		return hosts >= 3 && binary.BigEndian.Uint32(ip.To4())&hosts == hosts
	})
}

// joinGroup does nothing unless address is a multicast one. For such an address, package net only binds the wildcard.
func (u *UDP) joinGroup(address string) (err error) {
	at, _ := netip.ParseAddrPort(address) // a host name is no group
	ip := at.Addr().Unmap()
	if !ip.IsMulticast() {
		return nil
	}
	group := &net.UDPAddr{IP: ip.AsSlice()}
	if ip.Is4() {
		return ipv4.NewPacketConn(u.UDPConn).JoinGroup(nil, group)
	}
	var on *net.Interface // nil leaves the choice to the kernel
	if index, notNumber := strconv.Atoi(ip.Zone()); notNumber == nil {
		on, err = net.InterfaceByIndex(index)
	} else if ip.Zone() != "" {
		on, err = net.InterfaceByName(ip.Zone())
	}
	if err != nil {
		return err
	}
	return ipv6.NewPacketConn(u.UDPConn).JoinGroup(on, group)
}

// DialUDP returns a socket that is connected to one peer.
func DialUDP(to netip.AddrPort) (*UDP, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return nil, err
	}
	u := &UDP{UDPConn: conn}
	// If nobody listens on a local port, the kernel can give the socket that very port, and it would answer itself.
	if u.LocalAddr().String() == u.RemoteAddr().String() {
		defer u.Close()
		return DialUDP(to)
	}
	return u.tuned(), nil
}

// InheritUDP takes over the descriptor of a socket that another process has bound.
func InheritUDP(fd int) (*UDP, error) { return inheritUDP(os.NewFile(uintptr(fd), "udp")) }

func inheritUDP(file *os.File) (*UDP, error) {
	conn, err := net.FilePacketConn(file)
	if err := cmp.Or(err, file.Close()); err != nil {
		return nil, err
	}
	udp, ok := conn.(*net.UDPConn)
	if !ok {
		return nil, errors.Join(errors.New("it is not a UDP socket"), conn.Close())
	}
	return &UDP{UDPConn: udp}, nil
}

// tuned sets the options that the system has. Windows, for one, does not tell at which address a datagram arrived.
func (u *UDP) tuned() *UDP {
	if u.KernelQueue().Size < udpReadBuffer { // systemd may have set more than this process can
		_ = u.SetReadBuffer(udpReadBuffer)
	}
	if u.LocalAddr().(*net.UDPAddr).IP.IsUnspecified() { // a dual-stack socket takes both options
		_ = ipv4.NewPacketConn(u.UDPConn).SetControlMessage(ipv4.FlagDst, true)
		_ = ipv6.NewPacketConn(u.UDPConn).SetControlMessage(ipv6.FlagDst, true)
	}
	return u
}

// Addr returns the bound address.
func (u *UDP) Addr() net.Addr { return u.LocalAddr() }

// Shared reports whether it is the first of a group.
func (u *UDP) Shared() bool { return u.shared }

// KernelQueue implements [driver.DatagramPort].
func (u *UDP) KernelQueue() (q driver.KernelQueue) {
	if raw, err := u.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { q = sockets.KernelQueue(fd) }) // it fails only on a closed socket
	}
	return q
}
