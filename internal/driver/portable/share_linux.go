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
	conn, err := net.FileConn(file)
	if err == nil && conn.RemoteAddr() == nil { // it was reset on its way
		conn.Close()
		return nil, net.ErrClosed
	}
	return conn, err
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
