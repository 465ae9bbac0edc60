package server_test

// These are reloads in which the new release differs, or something else goes on.

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

func TestNewReleaseAddsDropsAndReordersListeners(t *testing.T) {
	dropped := releaseListener{Name: "http dropped", Address: "unix:dropped.sock"}
	kept, tcp := releaseListener{Name: "http kept", Address: "unix:kept.sock"}, releaseListener{Name: "http"}
	s := processStart(t, release{Listeners: []releaseListener{dropped, kept, tcp}})
	leaving, first, second := s.connect(dropped.Name), s.connect(kept.Name), s.connect(tcp.Name)
	leaving.beginUpload("/echo")
	before := map[*httpWire]servedBy{first: first.who(), second: second.who()}

	s.deploy(func(r *release) { r.Listeners = []releaseListener{tcp, {Name: "http added"}, kept} })
	s.beginReload()
	leaving.send("late").want(http.StatusOK, "late")
	leaving.wantEOF()
	s.wantCleanExit(before[first].PID)
	for c, who := range before {
		c.wantMoved(who)
	}
	for _, ln := range s.release.Listeners {
		s.equal("listener", s.connect(ln.Name).who().Listener, ln.Name)
	}
	s.equal("the dropped socket is left", fileExists(s.path("dropped.sock")), false)
}

// Programs for net/http take any return for a failure, as in log.Fatal(http.ListenAndServe(...)).
func TestListenAndServeDoesNotReturnInAReplacedWorker(t *testing.T) {
	s, cmd := processPrepare(t, release{ListenAndServe: true})
	cmd.Env = append(cmd.Env, "ROTA_MODE=process", "ROTA_WORKERS=1", "ROTA_CONTROL="+s.path(controlFile))
	s.primary = rig.Start(t, cmd)
	s.Eventually("it serves", func() bool {
		status, err := s.command(controlsock.Request{Command: controlsock.Status})
		return err == nil && len(status.Workers) == 1 && status.Workers[0].State == cluster.WorkerServing
	})
	s.reload()
	s.equal("the old worker's error", s.primary.AwaitLog(`a worker exited worker=\d+ pid=\d+\b(.*)\n`)[1], "")
}

func TestSocketsFromSystemdCanBeDroppedAndRolledBack(t *testing.T) {
	s, cmd := processPrepare(t, release{})
	loopback := net.IPv4(127, 0, 0, 1)
	byName, nameErr := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
	byAddress, addressErr := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})
	udp, udpErr := net.ListenUDP("udp", &net.UDPAddr{IP: loopback})
	s.Must(cmp.Or(nameErr, addressErr, udpErr))
	defer byName.Close()
	defer byAddress.Close()
	defer udp.Close()
	activated := exec.Command("sh", "-c", `LISTEN_PID=$$ exec "$0"`, cmd.Path)
	activated.Env = append(cmd.Env, "LISTEN_FDS=3", "LISTEN_FDNAMES=web:other:dns")
	for _, open := range []func() (*os.File, error){byName.File, byAddress.File, udp.File} {
		file, err := open()
		s.Must(err)
		defer file.Close()
		activated.ExtraFiles = append(activated.ExtraFiles, file)
	}
	all := []releaseListener{
		{Name: "http"}, {Name: "http named", Address: "systemd:web"},
		{Name: "http plain", Address: byAddress.Addr().String()}, {Name: "udp", Address: "systemd:dns"},
	}
	s.deploy(func(r *release) { r.Listeners = all })
	s.primary = rig.Start(t, activated)
	s.primary.AwaitLog(`primary: .* is at`)

	for range 2 {
		old := s.workers(cluster.WorkerServing)
		s.deploy(func(r *release) { r.Listeners = all[:1] })
		s.reload()
		s.wantCleanExit(old...)
		waiting := s.connect("http named")
		s.deploy(func(r *release) { r.Listeners = all })
		s.reload()
		s.equal("listener", waiting.who().Listener, "http named")
		waiting.Close()
		plain := s.connect("http plain")
		s.equal("listener", plain.who().Listener, "http plain")
		plain.Close()
		s.dialUDP().who()
	}
}

func TestConnectionIsNotMovedToAListenerThatNowSpeaksAnotherProtocol(t *testing.T) {
	s := processStart(t, release{})
	c := s.connect("http")
	old := c.who().PID
	s.deploy(func(r *release) { r.Listeners = named("echo") })
	s.reload()
	c.awaitLast()
	s.wantCleanExit(old)
	s.connectTCP("http")
}

func TestReleaseThatCannotBindLeavesTheOldWorkersAndNoNewPort(t *testing.T) {
	s := processStart(t, release{})
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	defer taken.Close()
	old := s.connect("http").who().PID
	s.deploy(func(r *release) {
		r.Listeners = []releaseListener{{Name: "http 2", Address: "unix:new.sock"}, {Name: "http", Address: taken.Addr().String()}}
	})
	s.wantFailedReload(old, taken.Addr().String(), "address already in use")
	s.equal("the new socket is left", fileExists(s.path("new.sock")), false)
}

func TestReleaseThatIsNeverReadyLeavesTheOldWorkers(t *testing.T) {
	s := processStart(t, release{StartTimeout: 4 * time.Second}) // which the first one has to meet
	old := s.connect("http").who().PID
	s.deploy(func(r *release) { r.NeverReady = true })
	s.wantFailedReload(old, "not ready within 4s", "waiting for the database")
}

func (s *processSite) wantFailedReload(old int, reasons ...string) {
	s.Helper()
	err := s.tryReload()
	for _, reason := range reasons {
		if err == nil || !strings.Contains(err.Error(), reason) {
			s.Errorf("got %v, want %q", err, reason)
		}
	}
	s.equal("worker", s.connect("http").who().PID, old)
}

func TestConnectionsThatFullWorkersCannotTakeAreServedOnAndThenClosedGracefully(t *testing.T) {
	onBothDrivers(t, release{DrainTimeout: 4 * time.Second}, func(s *processSite) {
		conns := []*httpWire{s.connect("http"), s.connect("http"), s.connect("http"), s.connect("http")}
		old := conns[3].who().PID
		s.deploy(func(r *release) { r.MaxConnections = 1 })
		s.reload()
		s.Eventually("only one connection is left", func() bool {
			c := conns[0]
			if conns = conns[1:]; c.send(httpPost("/echo", "again")).want(http.StatusOK, "again").Close {
				c.wantEOF()
			} else {
				conns = append(conns, c)
			}
			return len(conns) == 1
		})
		s.wantCleanExit(old)
		conns[0].wantAlive()
	})
}

func TestConnectionMovesWhenAFullWorkerHasRoomAgain(t *testing.T) {
	s := processStart(t, release{DrainTimeout: time.Hour})
	moved, waiting := s.connect("http"), s.connect("http").beginUpload("/echo")
	old := moved.who().PID
	s.deploy(func(r *release) { r.MaxConnections = 1 })
	s.reload()
	s.Eventually("one has moved", func() bool { return moved.who().PID != old })
	waiting.send("late").want(http.StatusOK, "late")
	s.equal("worker", waiting.who().PID, old)
	moved.Close()
	s.wantCleanExit(old)
	waiting.wantAlive()
}

func TestEndOfThePrimaryWhileOldWorkersDrainLosesNoRequest(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			s := processStart(t, release{DrainTimeout: time.Hour})
			behind := s.connect("http").beginUpload("/echo")
			s.beginReload()
			ahead := s.connect("http").beginUpload("/echo")
			s.primary.Signal(signal)
			for _, c := range []*httpWire{behind, ahead} {
				if c.send("late").want(http.StatusOK, "late").Close {
					c.wantEOF()
				} else {
					c.awaitLast()
				}
			}
			// This waits for the workers too.
			s.equal("exit code 0", s.primary.ExitCode() == 0, signal == syscall.SIGTERM)
		})
	}
}

func TestStopWhileNewWorkersStartFailsTheReloadAndLeavesNoProcess(t *testing.T) {
	s := processStart(t, release{StartTimeout: time.Hour})
	c, reloaded := s.connect("http"), make(chan error, 1)
	c.wantAlive()
	s.deploy(func(r *release) { r.NeverReady = true })
	go func() { reloaded <- s.tryReload() }()
	s.primary.AwaitLog("waiting for the database")
	starting := s.workers(cluster.WorkerStarting)[0]
	s.stop()
	c.awaitLast()
	s.equal("the reload blames the stop", strings.Contains(fmt.Sprint(<-reloaded), cluster.ErrDraining.Error()), true)
	s.equal("exit code", s.primary.ExitCode(), 0)
	s.equal("the new worker is left", fileExists(fmt.Sprint("/proc/", starting)), false)
}

func TestKillOfThePrimaryDuringAMoveLosesNoRequest(t *testing.T) {
	s := processStart(t, release{DrainTimeout: time.Hour})
	c := s.connect("http").beginUpload("/echo")
	s.beginReload()
	s.primary.Signal(syscall.SIGSTOP) // so that the connection is sent, and never taken
	s.Eventually("the primary is frozen", func() bool {
		state, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.primary.Cmd.Process.Pid))
		return err == nil && strings.Contains(string(state), ") T ")
	})
	c.send("late"+httpPost("/echo", "next")).want(http.StatusOK, "late")
	s.primary.Signal(syscall.SIGKILL)
	if !c.want(http.StatusOK, "next").Close {
		c.awaitLast()
	}
	c.Close()
	s.primary.ExitCode() // which waits for the workers too
}

func TestSystemdHearsOfAServerThatStartsAfterAnotherHasFailedTo(t *testing.T) {
	t.Parallel()
	for _, mode := range []cluster.Mode{cluster.ProcessMode, cluster.WorkerMode} {
		t.Run(string(mode), func(t *testing.T) {
			s, cmd := processPrepare(t, release{Mode: mode, BadServerFirst: true})
			manager, err := net.ListenPacket("unixgram", s.path("notify"))
			s.Must(err)
			defer manager.Close()
			cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+s.path("notify"))
			rig.Start(t, cmd).AwaitLog("the first server: .*HeaderTimeout")
			s.Must(manager.SetReadDeadline(time.Now().Add(rig.Patience)))
			state := make([]byte, 64)
			n, _, err := manager.ReadFrom(state)
			s.Must(err)
			s.equal("the notification", string(state[:n]), "READY=1")
		})
	}
}
