package server_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

func (s *processSite) dialUDP() *udpClient {
	s.Helper()
	return udpDial(s.Rig, net.UDPAddrFromAddrPort(s.address("udp").(*net.TCPAddr).AddrPort()))
}

// nextSigned returns a reply of signedEcho, and who sent it.
func (c *udpClient) nextSigned() (text string, pid int, err error) {
	n, err := c.Read(c.buf)
	if err != nil {
		return "", 0, err
	}
	text, signature, _ := strings.Cut(string(c.buf[:n]), " from ")
	pid, err = strconv.Atoi(signature)
	return text, pid, err
}

func (c *udpClient) expectSigned(want string) (pid int) {
	c.Helper()
	text, pid, err := c.nextSigned()
	if err != nil || text != want {
		c.Fatalf("got %q and %v, want %q", text, err, want)
	}
	return pid
}

func (c *udpClient) who() (pid int) {
	c.Helper()
	c.send("who")
	return c.expectSigned("who")
}

// udpTraffic has peers that each keep several datagrams on their way, some of which await, and that fail the test if one is lost.
type udpTraffic struct {
	*processSite
	servedBy  []atomic.Int64
	unordered atomic.Bool // a peer's replies may overtake each other
	stop      func()
}

func (s *processSite) startUDPTraffic(peers int) *udpTraffic {
	const window = 4
	traffic := &udpTraffic{processSite: s, servedBy: make([]atomic.Int64, peers)}
	var stopping atomic.Bool
	var running sync.WaitGroup
	for i := range peers {
		c := s.dialUDP()
		running.Go(func() {
			awaited := map[string]int{}
			for sent, answered := 0, 0; !stopping.Load() || answered < sent; answered++ {
				for ; sent < answered+window && !stopping.Load(); sent++ {
					text := fmt.Sprint([]string{"2ms ", "0 ", "0 "}[sent%3], sent)
					awaited[text] = sent
					_, _ = c.Write([]byte(text)) // the reply would be missing
				}
				if answered == sent {
					return
				}
				text, pid, err := c.nextSigned()
				if number, known := awaited[text]; err != nil || !known || number != answered && !traffic.unordered.Load() {
					s.Errorf("peer %d got %q and %v as reply %d", i, text, err, answered)
					return
				}
				delete(awaited, text)
				traffic.servedBy[i].Store(int64(pid))
			}
		})
	}
	traffic.stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	s.Cleanup(traffic.stop)
	return traffic
}

// awaitServedBy returns once so many workers have the peers, and no old one has any.
func (t *udpTraffic) awaitServedBy(workers int) {
	t.Helper()
	serving := t.workers(cluster.WorkerServing)
	t.Eventually("the peers are with the workers that serve", func() bool {
		seen := map[int]bool{}
		for i := range t.servedBy {
			pid := int(t.servedBy[i].Load())
			if seen[pid] = true; !slices.Contains(serving, pid) {
				return t.Failed()
			}
		}
		return len(seen) == workers || t.Failed()
	})
}

func (s *processSite) scale(workers int) {
	s.Helper()
	_, err := s.command(controlsock.Request{Command: controlsock.Scale, Workers: workers})
	s.Must(err)
}

// With 32 peers, the kernel gives each of two sockets some in all but one run in a billion.
const udpPeers = 32

func TestUDPReloadsLoseNothingAndKeepTheOrder(t *testing.T) {
	onBothDrivers(t, release{Workers: 2, Listeners: named("udp")}, func(s *processSite) {
		traffic := s.startUDPTraffic(udpPeers)
		for range 3 {
			traffic.awaitServedBy(2)
			old := s.workers(cluster.WorkerServing)
			s.reload()
			s.wantCleanExit(old...)
		}
		s.deploy(func(r *release) {
			r.Listeners = append(named("udp"), releaseListener{Name: "udp 2", Address: "127.0.0.1:70000"})
		})
		if err := s.tryReload(); err == nil || !strings.Contains(err.Error(), "65535") {
			s.Errorf("the bad reload gave %v", err)
		}
		traffic.awaitServedBy(2)
		traffic.stop()
	})
}

func TestUDPScalingLosesNothing(t *testing.T) {
	onBothDrivers(t, release{Listeners: named("udp")}, func(s *processSite) {
		traffic := s.startUDPTraffic(udpPeers)
		traffic.unordered.Store(true) // a new socket takes peers from the others
		s.scale(2)
		traffic.awaitServedBy(2)
		traffic.stop()

		traffic = s.startUDPTraffic(udpPeers)
		for _, workers := range []int{1, 2, 1} {
			s.scale(workers)
			traffic.awaitServedBy(workers)
		}
		traffic.stop()
		s.stop()
		s.wantCleanStop()
	})
}

func TestUDPQueueOutlivesAWorkerThatDies(t *testing.T) {
	onBothDrivers(t, release{Listeners: named("udp")}, func(s *processSite) {
		c := s.dialUDP()
		old := c.who()
		s.Must(syscall.Kill(old, syscall.SIGKILL))
		s.awaitExit(old)
		c.send("a", "b")
		if c.expectSigned("a") != c.expectSigned("b") {
			s.Error("two workers answered")
		}
	})
}

func TestUDPReloadPassesOverAFrozenWorker(t *testing.T) {
	s := processStart(t, release{Listeners: named("udp")})
	c := s.dialUDP()
	old := c.who()
	s.Must(syscall.Kill(old, syscall.SIGSTOP))
	defer syscall.Kill(old, syscall.SIGCONT) //nolint:errcheck // it exits by itself then
	s.reload()
	if c.who() == old {
		s.Error("the frozen worker answered")
	}
}

func TestUDPSlowHandlerHoldsNoReloadUpAndStillReplies(t *testing.T) {
	s := processStart(t, release{Listeners: named("udp")})
	slow, quick := s.dialUDP(), s.dialUDP()
	slow.send("1h")
	quick.send("1500ms")
	old := s.dialUDP().who()
	s.reload()
	s.Eventually("the new worker answers", func() bool { return s.dialUDP().who() != old })
	s.equal("who replied late", quick.expectSigned("1500ms"), old)
	s.Must(syscall.Kill(old, syscall.SIGKILL))
}

func TestUDPSecondServiceFindsTheAddressInUse(t *testing.T) {
	inBothModes(t, release{Workers: 2, Listeners: named("udp")}, func(s *processSite) {
		second := s.release
		second.Listeners = []releaseListener{{Name: "udp", Address: s.address("udp").String()}}
		s.Run("second", func(t *testing.T) {
			_, cmd := processPrepare(t, second)
			if process := rig.Start(t, cmd); process.ExitCode() == 0 || !strings.Contains(process.Logged(), "address already in use") {
				t.Errorf("the second service logged %q", process.Logged())
			}
		})
		s.dialUDP().who()
	})
}

func TestUDPStopAnswersEveryDatagramBeforeIt(t *testing.T) {
	inBothModes(t, release{Workers: 2, Listeners: named("udp")}, func(s *processSite) {
		c := s.dialUDP()
		c.who()
		c.send("50ms", "b", "c")
		s.stop()
		s.wantCleanStop()
		for _, want := range []string{"50ms", "b", "c"} {
			c.expectSigned(want)
		}
	})
}

func TestUDPOnASocketFromSystemd(t *testing.T) {
	for _, mode := range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		t.Run(string(mode), func(t *testing.T) {
			s, cmd := processPrepare(t, release{Mode: mode, Workers: 2, Listeners: []releaseListener{{Name: "udp", Address: "systemd:dns"}}})
			socket, err := net.ListenUDP("udp4", nil)
			s.Must(err)
			defer socket.Close()
			file, err := socket.File()
			s.Must(err)
			defer file.Close()
			// The datagram that starts the service arrives before any option is set.
			c := udpDial(s.Rig, &net.UDPAddr{IP: net.IPv4(127, 0, 0, 2), Port: socket.LocalAddr().(*net.UDPAddr).Port})
			c.send("first")

			activated := exec.Command("sh", "-c", `LISTEN_PID=$$ exec "$0"`, cmd.Path)
			activated.Env, activated.ExtraFiles = append(cmd.Env, "LISTEN_FDS=1", "LISTEN_FDNAMES=dns"), []*os.File{file}
			s.primary = rig.Start(t, activated)
			c.expectSigned("first")
			s.primary.AwaitLog(`(primary|standalone): .* is at`)
			if mode == cluster.ProcessMode {
				c.send("20ms", "during")
				s.reload()
				c.expectSigned("20ms")
				c.expectSigned("during")
				s.Eventually("a new worker answers", func() bool { return slices.Contains(s.workers(cluster.WorkerServing), c.who()) })
			}
			s.stop()
			s.wantCleanStop()
		})
	}
}
