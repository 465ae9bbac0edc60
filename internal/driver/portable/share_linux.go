package portable

import (
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
)

// ImportPort implements [driver.Importer].
func (Network) ImportPort(fd int) (driver.Port, error) {
	bound, err := listen.Inherit(fd)
	if err != nil {
		return nil, err
	}
	return bound, nil
}

// ImportUDP implements [driver.Importer].
func (Network) ImportUDP(fd int) (driver.DatagramPort, error) { return asPort(listen.InheritUDP(fd)) }

// ImportSocket implements [driver.Importer].
func (Network) ImportSocket(fd int, _ netip.AddrPort) (driver.Socket, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	restore := saveOptions(fd)
	conn, err := net.FileConn(file)
	restore()
	if err == nil && conn.RemoteAddr() == nil { // it was reset on its way
		conn.Close()
		return nil, net.ErrClosed
	}
	return conn, err
}

// saveOptions reads the options that [net.FileConn] overwrites with its defaults, and returns a function that sets them again.
func saveOptions(fd int) (restore func()) {
	options := [...]struct{ level, name, value int }{
		{level: unix.IPPROTO_TCP, name: unix.TCP_NODELAY},
		{level: unix.IPPROTO_TCP, name: unix.TCP_KEEPIDLE},
		{level: unix.IPPROTO_TCP, name: unix.TCP_KEEPINTVL},
		{level: unix.IPPROTO_TCP, name: unix.TCP_KEEPCNT},
		{level: unix.SOL_SOCKET, name: unix.SO_KEEPALIVE},
	}
	for i, o := range options {
		value, err := unix.GetsockoptInt(fd, o.level, o.name)
		if err != nil { // it is not TCP
			return func() {}
		}
		options[i].value = value
	}
	return func() {
		for _, o := range options {
			_ = unix.SetsockoptInt(fd, o.level, o.name, o.value) // a broken socket fails its first read too
		}
	}
}

func (p *poller) Notify(fd int, ready func()) (stop func(), err error) {
	copied, err := driver.Dup(fd)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(copied, true) // it cannot fail on an open socket
	file := os.NewFile(uintptr(copied), "socket")
	raw, _ := file.SyscallConn() // nor can this
	notice := p.Notice(ready)
	go raw.Read(func(uintptr) (done bool) { //nolint:errcheck // it ends when the file is closed
		notice.Post()
		return false
	})
	return func() { file.Close() }, nil
}
