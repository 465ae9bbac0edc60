package reactor_test

import (
	"errors"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// descriptors lists this process's own.
func descriptors(r *rig.Rig) (fds []int) {
	entries, err := os.ReadDir("/proc/self/fd")
	r.Must(err)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		r.Must(err)
		fds = append(fds, fd)
	}
	return fds
}

// descriptorOf finds p's socket by its ports, as no driver hands it out.
func (w *world) descriptorOf(p *probe) int {
	var local, remote net.Addr
	w.do(func() { local, remote = p.LocalAddr(), p.RemoteAddr() })
	same := func(name func(int) (unix.Sockaddr, error), fd int, want net.Addr) bool {
		sa, _ := name(fd)
		got, ok := sa.(*unix.SockaddrInet4)
		return ok && got.Port == want.(*net.TCPAddr).Port
	}
	for _, fd := range descriptors(w.Rig) {
		if same(unix.Getsockname, fd, local) && same(unix.Getpeername, fd, remote) {
			return fd
		}
	}
	w.Fatal("the connection has no descriptor")
	return -1
}

func TestOptionsAndTheirDefaultsReachTheKernel(t *testing.T) {
	onSockets(t, func(w *world) {
		accepted, _ := w.accept(echo)
		for _, p := range []*probe{accepted, w.connect(w.serve(anyPort, echo).Addr(), echo)} {
			fd := w.descriptorOf(p)
			check := func(level, option, want int) {
				w.Helper()
				if got, err := unix.GetsockoptInt(fd, level, option); got != want || err != nil {
					w.Errorf("got %d, %v; want %d", got, err, want)
				}
			}
			check(unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
			check(unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
			check(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15)
			check(unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15)
			check(unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 16<<10)

			var err error
			w.do(func() {
				err = errors.Join(p.SetNoDelay(false), p.SetKeepAlive(1500*time.Millisecond), p.SetReadBuffer(20000), p.SetWriteBuffer(30000))
			})
			w.Must(err)
			check(unix.IPPROTO_TCP, unix.TCP_NODELAY, 0)
			check(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 2)
			check(unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 2)
			check(unix.SOL_SOCKET, unix.SO_RCVBUF, 2*20000) // Linux doubles it
			check(unix.SOL_SOCKET, unix.SO_SNDBUF, 2*30000)

			w.do(func() { err = p.SetKeepAlive(0) })
			w.Must(err)
			check(unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0)
		}
	})
}

func TestPeerThatDoesNotReadPinsLittleInTheKernel(t *testing.T) {
	onSockets(t, func(w *world) {
		p, _ := w.accept(echo)
		w.write(p, payload()[:plenty])
		w.settle()
		if unsent, err := unix.IoctlGetInt(w.descriptorOf(p), unix.SIOCOUTQ); unsent > 256<<10 || err != nil {
			w.Errorf("the kernel holds %d bytes, %v", unsent, err)
		}
	})
}

func TestUrgentByteDoesNotStrandTheBytesBehindIt(t *testing.T) {
	onSockets(t, func(w *world) {
		_, client := w.accept(echo)
		raw, err := client.(*net.TCPConn).SyscallConn()
		w.Must(err)
		resume := w.stall()
		w.send(client, "before")
		w.Must(raw.Control(func(fd uintptr) { err = unix.Send(int(fd), []byte("!"), unix.MSG_OOB) }))
		w.Must(err)
		w.send(client, "after")
		resume()
		w.wantBytes(client, []byte("beforeafter"))
	})
}

func TestPausedUnixSocketWhosePeerLeftDoesNotSpin(t *testing.T) {
	onSockets(t, func(w *world) {
		ln, err := w.tryListen("unix:"+w.socketPath(), func(c *reactor.Conn) reactor.Handler { c.Pause(); return nil })
		w.Must(err)
		w.Must(w.Dial(ln.Addr()).Close())
		turns := 0
		w.do(func() { w.loop.OnCheck(func() { turns++ }) })
		w.settle()
		if w.stop(); turns > 30 {
			w.Errorf("the loop turned %d times", turns)
		}
	})
}

func TestNoDescriptorOutlivesItsLoop(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		before := len(descriptors(r))
		w := start(r, reactor.Config{})
		ln := w.serve(anyPort, echo)
		w.connect(ln.Addr(), echo)
		closed, first := w.accept(echo)
		w.Must(first.Close())
		w.wantClosed(closed, nil)
		_, second := w.accept(echo)
		w.do(func() {
			w.loop.Dial(w.Context(), ln.Addr().String(), nil)
			w.cancel(nil)
		})
		w.stop()
		w.Must(second.Close())
		if after := len(descriptors(r)); after > before {
			r.Errorf("%d descriptors became %d", before, after)
		}
	})
}
