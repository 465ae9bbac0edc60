package portable

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/rota/rota/internal/driver"
)

func (network) ImportPort(fd int) (driver.Port, error) {
	bound, err := driver.Inherit(fd)
	if err != nil {
		return nil, err
	}
	return bound, nil
}

func (network) ImportSocket(fd int, _ netip.AddrPort) (driver.Socket, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err == nil && conn.RemoteAddr() == nil { // it was reset on its way
		conn.Close()
		return nil, net.ErrClosed
	}
	return conn, err
}

func (s *stream) Detach() (fd int, unread []byte, err error) {
	defer s.Release(false)
	if s.requested {
		if err := s.SetReadDeadline(time.Now()); err != nil {
			return 0, nil, err
		}
		last := <-s.read // at once, as the deadline has passed
		unread = bytes.Clone(last.buf.B[:last.n])
		last.buf.Put()
	}
	fd, err = driver.Duplicate(s.socket)
	return fd, unread, err
}
