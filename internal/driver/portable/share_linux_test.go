package portable_test

import (
	"net"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/portable"
	"github.com/rota/rota/internal/testing/rig"
)

func TestImportedSocketKeepsItsOptions(t *testing.T) {
	r := rig.WithLogs(t)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	defer ln.Close()
	conn, err := net.Dial("tcp", ln.Addr().String())
	r.Must(err)
	defer conn.Close()
	fd, err := driver.Duplicate(conn.(syscall.Conn))
	r.Must(err)
	options := map[string]struct{ level, name, value int }{
		"TCP_NODELAY":   {unix.IPPROTO_TCP, unix.TCP_NODELAY, 0},
		"SO_KEEPALIVE":  {unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0},
		"TCP_KEEPIDLE":  {unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 70},
		"TCP_KEEPINTVL": {unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 80},
		"TCP_KEEPCNT":   {unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 3},
	}
	for _, o := range options {
		r.Must(unix.SetsockoptInt(fd, o.level, o.name, o.value))
	}

	socket, err := portable.Network{}.ImportSocket(fd, ln.Addr().(*net.TCPAddr).AddrPort())
	r.Must(err)
	defer socket.Close()
	imported, err := driver.Duplicate(socket.(syscall.Conn))
	r.Must(err)
	defer unix.Close(imported)
	for name, o := range options {
		if got, err := unix.GetsockoptInt(imported, o.level, o.name); got != o.value || err != nil {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, o.value)
		}
	}
}
