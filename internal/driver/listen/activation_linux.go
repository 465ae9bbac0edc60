package listen

import (
	"net"
	"os"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
)

// readPassed keeps the descriptors, and the variables that describe them, from child processes.
func readPassed() (all []*passed) {
	for _, file := range activation.Files(true) {
		all = append(all, &passed{file: file, addr: listeningAddr(int(file.Fd()))})
	}
	_ = os.Unsetenv("LISTEN_PIDFDID") // package activation leaves this one; on Unix it cannot fail
	return all
}

// GiveBack lets a later [Bind] take the socket fd again, if systemd passed it. Nothing else could
// reopen it: systemd passes a socket once, and keeps its address bound. The caller still closes fd.
func GiveBack(fd int) error {
	addr := listeningAddr(fd)
	if addr == nil {
		return nil
	}
	taking.Lock()
	defer taking.Unlock()
	for _, p := range allPassed() {
		if p.taken && p.addr.Network() == addr.Network() && p.addr.String() == addr.String() {
			kept, err := driver.Dup(fd)
			if err == nil {
				p.file, p.taken = os.NewFile(uintptr(kept), p.file.Name()), false
			}
			return err
		}
	}
	return nil
}

// listeningAddr returns nil unless fd is a UDP socket or a listening stream socket, which package net does not check.
func listeningAddr(fd int) net.Addr {
	has := func(option, want int) bool {
		got, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
		return err == nil && got == want
	}
	name, err := unix.Getsockname(fd)
	if err == nil && has(unix.SO_TYPE, unix.SOCK_DGRAM) && has(unix.SO_PROTOCOL, unix.IPPROTO_UDP) {
		return socket.SockaddrToUDPAddr(name)
	}
	if err != nil || !has(unix.SO_TYPE, unix.SOCK_STREAM) || !has(unix.SO_ACCEPTCONN, 1) {
		return nil
	}
	return socket.SockaddrToTCPOrUnixAddr(name)
}
