package singleton

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/internal/testing/redistest"
	"github.com/rota/rota/internal/testing/rig"
)

type service struct {
	*rig.Rig
	process *rig.Process
	orders  io.Writer
	given   int // orders
	dir     string
	address net.Addr
	clients []rig.Client
}

func start(t *testing.T, files ...string) *service {
	s := &service{Rig: &rig.Rig{T: t}, dir: t.TempDir()}
	for _, name := range files {
		if name == redisFile {
			s.Must(os.WriteFile(filepath.Join(s.dir, name), []byte(redistest.Start(t).URL), 0o600))
		} else {
			s.touch(name)
		}
	}
	cmd := exec.Command(rig.Self(t))
	cmd.Env = []string{"ROTA_MODE=process", "ROTA_CONTROL=off", dirVariable + "=" + s.dir}
	var err error
	s.orders, err = cmd.StdinPipe()
	s.Must(err)
	s.process = rig.Start(t, cmd)
	t.Cleanup(func() { // a kill would leave orphans
		_ = cmd.Process.Signal(syscall.SIGTERM) // the test may have ended it
		s.process.ExitCode()
	})
	s.address = net.TCPAddrFromAddrPort(netip.MustParseAddrPort(s.process.AwaitLog(`listening on (\S+)\n`)[1]))
	return s
}

func (s *service) touch(name string) { s.Must(os.WriteFile(filepath.Join(s.dir, name), nil, 0o600)) }

// scale returns the text of the error.
func (s *service) scale(size int) string {
	s.Helper()
	_, err := fmt.Fprintln(s.orders, size)
	s.Must(err)
	s.given++
	return s.process.AwaitLogs(`result: (.*)\n`, s.given)[s.given-1][1]
}

func (s *service) reload() string { return s.scale(0) }

func (s *service) expectSuccess(result string) {
	s.Helper()
	if result != "<nil>" {
		s.Fatal(result)
	}
}

// run awaits the job's nth start, from 1, and returns where that was.
func (s *service) run(n int) (worker, pid int) {
	s.Helper()
	match := s.process.AwaitLogs(`job started in (\d+) (\d+)\n`, n)[n-1]
	_, err := fmt.Sscan(match[1]+" "+match[2], &worker, &pid)
	s.Must(err)
	return worker, pid
}

// expectRuns stops the service, and checks that the job ran so often, never twice at once.
func (s *service) expectRuns(want int) {
	s.Helper()
	s.run(want)
	for _, c := range s.clients {
		c.Close() // or the stop would wait for them
	}
	s.process.Signal(syscall.SIGTERM)
	s.process.ExitCode()
	logged := s.process.Logged()
	if got := strings.Count(logged, "job started"); got != want || strings.Contains(logged, "OVERLAP") || strings.Contains(logged, "singleton failed") {
		s.Errorf("the job ran %d times, want %d with no overlap or failure:\n%s", got, want, logged)
	}
}

type subscriber struct {
	rig.Client
	lines *bufio.Reader
	last  int
}

func (s *service) subscribe(count int) (all []*subscriber) {
	for range count {
		c := s.Dial(s.address)
		s.clients = append(s.clients, c)
		_, err := io.WriteString(c, "subscribe\n")
		s.Must(err)
		all = append(all, &subscriber{Client: c, lines: bufio.NewReader(c)})
	}
	for _, c := range all {
		c.last = s.receive(c)
	}
	return all
}

func (s *service) receive(c *subscriber) int {
	s.Helper()
	line, err := c.lines.ReadString('\n')
	s.Must(err)
	n, err := strconv.Atoi(strings.TrimSpace(line))
	s.Must(err)
	return n
}

// expectEachOnce reads up to a message that is yet to be published.
func (s *service) expectEachOnce(all []*subscriber) {
	s.Helper()
	end := s.subscribe(1)[0]
	end.Close()
	for i, c := range all {
		for ; c.last < end.last+3; c.last++ {
			if got := s.receive(c); got != c.last+1 {
				s.Fatalf("subscriber %d got %d after %d", i, got, c.last)
			}
		}
	}
}

func TestFeedReachesEachSubscriberOnceThroughAReload(t *testing.T) {
	s := start(t)
	all := s.subscribe(500)
	s.expectSuccess(s.reload())
	s.run(2)
	s.process.AwaitLogs(`exited`, 2)
	s.expectEachOnce(all)
	s.expectRuns(2)
}

func TestOldRunsLastMessagesComeFirst(t *testing.T) {
	t.Run("through the primary", func(t *testing.T) { reloadBetweenBursts(start(t, burstFile)) })
	t.Run("through Redis", func(t *testing.T) { reloadBetweenBursts(start(t, burstFile, redisFile)) })
}

func reloadBetweenBursts(s *service) {
	const reloads = 3
	all := s.subscribe(2)
	for i := range reloads {
		s.expectSuccess(s.reload())
		s.run(i + 2)
		s.expectEachOnce(all) // first, as a subscriber that is behind cannot move to a worker that started after its messages
	}
	s.expectRuns(reloads + 1)
}

func TestFailedReloadLeavesTheJobRunning(t *testing.T) {
	s := start(t)
	all := s.subscribe(2)
	s.touch(brokenFile)
	if result := s.reload(); !strings.Contains(result, "broken") {
		t.Fatalf("the reload gave %s", result)
	}
	s.expectEachOnce(all)
	s.expectRuns(1)
}

func TestJobIsTakenOverFromADeadWorker(t *testing.T) {
	s := start(t)
	for n := 1; n <= 3; n++ {
		_, pid := s.run(n)
		s.Must(syscall.Kill(pid, syscall.SIGKILL))
	}
	s.expectRuns(4)
}

func TestJobIsTakenOverFromAHungWorker(t *testing.T) {
	s := start(t, hastyFile, hangFile)
	s.process.AwaitLog("did not turn")
	s.run(2)
	if logged := s.process.Logged(); strings.Contains(logged, "OVERLAP") { // a busy machine may make another seem hung, so runs are not counted
		t.Error(logged)
	}
}

func TestJobIsTakenOverFromAWorkerThatIsScaledAway(t *testing.T) {
	s := start(t)
	runs := 1
	for worker, pid := s.run(runs); worker == 0; worker, pid = s.run(runs) {
		s.Must(syscall.Kill(pid, syscall.SIGKILL))
		runs++
	}
	s.expectSuccess(s.scale(1))
	if worker, _ := s.run(runs + 1); worker != 0 {
		t.Errorf("it went to worker %d", worker)
	}
	s.expectRuns(runs + 1)
}

func TestJobThatIgnoresItsCancellationIsFollowedOnceItsProcessHasEnded(t *testing.T) {
	s := start(t, hastyFile, stubbornFile)
	_, old := s.run(1)
	s.Must(os.Remove(filepath.Join(s.dir, stubbornFile)))
	s.expectSuccess(s.reload())
	s.run(2)
	if syscall.Kill(old, 0) == nil {
		t.Error("the old process still exists")
	}
}

func TestFinishedJobRunsAgainOnlyInTheNextRelease(t *testing.T) {
	s := start(t, onceFile)
	s.run(1)
	s.expectSuccess(s.scale(3))
	s.expectSuccess(s.reload())
	s.expectRuns(2)
}

func TestWorkerThatHearsOfAStopLateDoesNotStartTheJob(t *testing.T) {
	s := start(t)
	_, holder := s.run(1)
	var other int
	for _, match := range s.process.AwaitLogs(`a worker is serving.* pid=(\d+)\n`, 2) {
		if pid, _ := strconv.Atoi(match[1]); pid != holder {
			other = pid
		}
	}
	s.Must(syscall.Kill(other, syscall.SIGSTOP))
	defer syscall.Kill(other, syscall.SIGCONT) //nolint:errcheck // it has usually ended
	s.process.Signal(syscall.SIGTERM)
	s.Eventually("the holder has been reaped", func() bool { return syscall.Kill(holder, 0) != nil })
	s.Must(syscall.Kill(other, syscall.SIGCONT))
	s.process.ExitCode()
	if runs := strings.Count(s.process.Logged(), "job started"); runs != 1 {
		t.Errorf("the job ran %d times", runs)
	}
}
