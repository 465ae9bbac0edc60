package listen_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/epoll"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/driver/portable"
	"github.com/rota/rota/internal/driver/sockets"
	"github.com/rota/rota/internal/testing/rig"
)

var networks = map[string]driver.Network{"epoll": epoll.Network{}, "portable": portable.Network{}}

const addressesVariable = "ROTA_TEST_PASSED_ADDRESSES"

// unit stands in for systemd, in the test's own process.
type unit struct {
	*rig.Rig
	files            []*os.File
	names, addresses []string
}

type filer interface{ File() (*os.File, error) }

func (u *unit) pass(name string, addr net.Addr, socket filer) {
	file, err := socket.File()
	u.Must(err)
	u.Cleanup(func() { file.Close() })
	u.files, u.names, u.addresses = append(u.files, file), append(u.names, name), append(u.addresses, addr.String())
}

func (u *unit) listen(name, network, address string) net.Addr {
	var cfg net.ListenConfig
	cfg.SetMultipathTCP(false)
	ln, err := cfg.Listen(u.Context(), network, address)
	u.Must(err)
	u.Cleanup(func() { ln.Close() })
	u.pass(name, ln.Addr(), ln.(filer))
	return ln.Addr()
}

// service is the child, with the addresses of its sockets.
type service struct {
	*rig.Rig
	addresses []string
}

// activated runs this same test again in a child, which is passed the sockets that setUp makes.
func activated(t *testing.T, setUp func(*unit), test func(service)) {
	rig.Real(t, func(r *rig.Rig) {
		if addresses, isChild := os.LookupEnv(addressesVariable); isChild {
			test(service{r, strings.Split(addresses, "\n")})
			return
		}
		u := &unit{Rig: r}
		setUp(u)
		ctx, cancel := context.WithTimeout(r.Context(), rig.Patience)
		defer cancel()
		only := "-test.run=^" + strings.ReplaceAll(r.Name(), "/", "$/^") + "$"
		cmd := exec.CommandContext(ctx, "sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh", os.Args[0], only, "-test.v")
		cmd.ExtraFiles = u.files
		cmd.Env = append(os.Environ(), addressesVariable+"="+strings.Join(u.addresses, "\n"), "GORACE=atexit_sleep_ms=0",
			fmt.Sprint("LISTEN_FDS=", len(u.files)), "LISTEN_FDNAMES="+strings.Join(u.names, ":"), "LISTEN_PIDFDID=1")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+r.Name()) {
			r.Fatalf("the child: %v\n%s", err, out)
		}
	})
}

func (s service) parse(address string) driver.Address {
	s.Helper()
	at, err := driver.ParseAddress(address)
	s.Must(err)
	return at
}

// take asks for sharing, which it must not get. The other process still has the address, so binding it would fail.
func (s service) take(address, want string) driver.Port {
	s.Helper()
	at := s.parse(address)
	at.Sharing = driver.FirstShared
	port, err := networks[s.Driver].Listen(at)
	s.Must(err)
	if port.Addr().String() != want || driver.Shared(port) {
		s.Fatalf("%s gave %v, shared: %v; want %s", address, port.Addr(), driver.Shared(port), want)
	}
	return port
}

func (s service) wantRefusal(address, want string) {
	s.Helper()
	if _, err := networks[s.Driver].Listen(s.parse(address)); err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("%s gave %v, want %q", address, err, want)
	}
}

func (s service) port(index int) string {
	return s.addresses[index][strings.LastIndex(s.addresses[index], ":")+1:]
}

func TestPassedSocketsAreTakenByNameInOrder(t *testing.T) {
	activated(t, func(u *unit) {
		u.listen("admin", "tcp", "127.0.0.1:0")
		u.listen("web", "tcp", "127.0.0.1:0")
		u.listen("web", "unix", filepath.Join(u.TempDir(), "s"))
	}, func(s service) {
		s.wantRefusal("systemd:api", `only ["admin" "web" "web"]`)
		s.take("SYSTEMD:web", s.addresses[1])
		s.take("systemd:web", s.addresses[2])
		s.wantRefusal("systemd:web", "has taken")
	})
}

func TestPassedSocketsAreTakenByTheirAddresses(t *testing.T) {
	activated(t, func(u *unit) {
		u.listen("", "tcp", ":0")
		u.listen("", "tcp4", ":0")
		u.listen("", "tcp", ":0")
		u.listen("", "tcp", "127.0.0.1:0")
		u.listen("", "tcp", "127.0.0.1:0")
		u.listen("", "unix", fmt.Sprint("@rota-test-", os.Getpid()))
	}, func(s service) {
		// Neither of these may be served more widely or narrowly than it asks.
		s.wantRefusal("127.0.0.1:"+s.port(0), "in use")
		s.wantRefusal(s.port(3), "in use")
		for i, address := range []string{
			s.port(0), ":" + s.port(1), "0.0.0.0:" + s.port(2), s.addresses[3], "localhost:" + s.port(4), "unix:" + s.addresses[5],
		} {
			s.take(address, s.addresses[i])
			s.wantRefusal(address, "in use")
		}
		own, err := listen.Bind(s.parse("127.0.0.1:0"))
		s.Must(err)
		s.Must(own.Close())
	})
}

func TestPassedUnixSocketIsFoundThroughALinkAndKeepsItsFile(t *testing.T) {
	activated(t, func(u *unit) { u.listen("", "unix", filepath.Join(u.TempDir(), "s")) }, func(s service) {
		path, link := s.addresses[0], filepath.Join(s.TempDir(), "link")
		s.Must(os.Symlink(filepath.Dir(path), link))
		s.Must(s.take("unix:"+link+"/s", path).Close())
		_, err := os.Stat(path)
		s.Must(err)
	})
}

func TestOnlyListeningStreamSocketsAreTaken(t *testing.T) {
	activated(t, func(u *unit) {
		client := u.Dial(u.listen("good", "tcp", "127.0.0.1:0"))
		u.pass("connected", client.LocalAddr(), client.(filer))
		u.listen("packets", "unixpacket", filepath.Join(u.TempDir(), "s"))
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		u.Must(err)
		defer udp.Close()
		u.pass("udp", udp.LocalAddr(), udp.(filer))
	}, func(s service) {
		for _, name := range []string{"connected", "packets", "udp"} {
			s.wantRefusal("systemd:"+name, "not a listening stream socket")
		}
	})
}

func TestConnectionThatStartedTheServiceHasTheUsualOptions(t *testing.T) {
	activated(t, func(u *unit) { u.Dial(u.listen("web", "tcp", "127.0.0.1:0")) }, func(s service) {
		port := s.take("systemd:web", s.addresses[0])
		poller, err := networks[s.Driver].NewPoller()
		s.Must(err)
		listener, err := poller.Watch(port, func() {})
		s.Must(err)
		s.wantUsualOptions(listener)
		if socket, err := listener.Accept(); socket != nil || err != nil {
			s.Fatalf("accepted %v, %v from an empty queue", socket, err)
		}
		s.Dial(port.Addr())
		s.wantUsualOptions(listener)
	})
}

func (s service) wantUsualOptions(listener driver.Listener) {
	s.Helper()
	var socket driver.Socket
	s.Eventually("a connection arrives", func() bool {
		var err error
		socket, err = listener.Accept()
		s.Must(err)
		return socket != nil
	})
	var fd int
	if exporter, ok := socket.(driver.Exporter); ok {
		fd = exporter.Descriptor()
	} else {
		fd, _ = driver.Duplicate(socket.(syscall.Conn)) // a failure shows below
	}
	const period = int(sockets.KeepAlivePeriod / time.Second)
	for _, o := range []struct{ level, option, want int }{
		{unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 16 << 10}, {unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
		{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, period}, {unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, period},
		{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1}, {unix.SOL_SOCKET, unix.SO_REUSEPORT, 0},
	} {
		if got, err := unix.GetsockoptInt(fd, o.level, o.option); got != o.want || err != nil {
			s.Errorf("the option %+v is %d, %v", o, got, err)
		}
	}
}

func TestPassedSocketsAndTheirVariablesDoNotReachChildren(t *testing.T) {
	activated(t, func(u *unit) {
		u.listen("taken", "tcp", "127.0.0.1:0")
		u.listen("left", "tcp", "127.0.0.1:0")
	}, func(s service) {
		var sockets []string
		for fd := 3; fd <= 4; fd++ {
			socket, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
			s.Must(err)
			sockets = append(sockets, socket)
		}
		s.take("systemd:taken", s.addresses[0])
		out, err := exec.Command("sh", "-c", "env; ls -l /proc/self/fd").Output()
		s.Must(err)
		for _, private := range append(sockets, "LISTEN_") {
			if strings.Contains(string(out), private) {
				s.Errorf("a child has %s", private)
			}
		}
	})
}

func TestSystemdAddressNeedsSystemdAndCannotBeDialled(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		s := service{Rig: r}
		s.wantRefusal("systemd:web", "listen on systemd:web: systemd passed this process no sockets")
		if _, err := networks[r.Driver].Dial(r.Context(), s.parse("systemd:web")); err == nil || !strings.Contains(err.Error(), "only be listened on") {
			r.Errorf("the dial gave %v", err)
		}
	})
}

func TestPassedUDPSocketsAreToldFromTCPOnes(t *testing.T) {
	activated(t, func(u *unit) {
		u.listen("web", "tcp", "127.0.0.1:0")
		for _, name := range []string{"dns", "other"} {
			socket, err := net.ListenPacket("udp", "127.0.0.1:0")
			u.Must(err)
			u.Cleanup(func() { socket.Close() })
			u.pass(name, socket.LocalAddr(), socket.(filer))
		}
		u.listen("dns", "tcp", "127.0.0.1:0")
	}, func(s service) {
		s.take("systemd:dns", s.addresses[3])
		for i, address := range []string{"systemd:dns", s.addresses[2]} {
			port, err := driver.ListenUDP(networks[s.Driver], address, driver.FirstShared)
			s.Must(err)
			if port.Addr().String() != s.addresses[1+i] || driver.Shared(port) {
				s.Errorf("%s gave %v, shared: %v", address, port.Addr(), driver.Shared(port))
			}
		}
		if _, err := driver.ListenUDP(networks[s.Driver], "systemd:web", driver.Unshared); err == nil || !strings.Contains(err.Error(), "ListenDatagram=") {
			s.Errorf("a TCP socket gave %v", err)
		}
	})
}
