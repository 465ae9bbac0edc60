package cluster

// This file is the tests' handle on a running scenario.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

type service struct {
	*rig.Process
	r        *rig.Rig
	scenario scenario
	command  *exec.Cmd // to adjust before the start
	addr     net.Addr
	ended    bool
}

// alone is for a scenario in which the workers' driver plays no part.
func alone(t *testing.T) *rig.Rig { return &rig.Rig{T: t} }

func onBothDrivers(t *testing.T, test func(*rig.Rig)) {
	t.Parallel()
	rig.Real(t, test)
}

func newService(r *rig.Rig, sc scenario) *service {
	dir, err := os.MkdirTemp("", "rota") //nolint:usetesting // a socket's path must be short
	r.Must(err)
	r.Cleanup(func() { os.RemoveAll(dir) })
	sc.Dir, sc.Driver, sc.Address = dir, r.Driver, cmp.Or(sc.Address, anyPort)
	s := &service{r: r, scenario: sc, command: exec.Command(rig.Self(r))}
	s.command.Env = []string{programVariable + "=scenario", modeVariable + "=process", controlsock.Variable + "=" + s.path("control"), "NOTIFY_SOCKET="}
	s.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return s
}

func startService(r *rig.Rig, sc scenario) *service {
	r.Helper()
	return newService(r, sc).start()
}

// launch does not wait for the start. Unless the test ends the service, it must stop cleanly afterwards.
func (s *service) launch() *service {
	text, err := json.Marshal(s.scenario)
	s.r.Must(err)
	s.command.Env = append(s.command.Env, scenarioVariable+"="+string(text))
	s.Process = rig.Start(s.r, s.command)
	s.r.Cleanup(func() {
		if s.r.Failed() && !s.ended {
			_ = syscall.Kill(-s.pid(), syscall.SIGKILL) // a frozen worker would stay for ever
		} else if !s.ended {
			s.Signal(syscall.SIGTERM)
			s.expectExit(0)
		}
	})
	return s
}

func (s *service) start() *service {
	s.r.Helper()
	at := s.launch().AwaitLog(`listens on (\S+) (\S+)\n`)
	if s.addr = (&net.UnixAddr{Net: at[1], Name: at[2]}); at[1] == "tcp" {
		tcp, err := net.ResolveTCPAddr(at[1], at[2])
		s.r.Must(err)
		s.addr = tcp
	}
	return s
}

// expectExit waits for the workers too, as they share the primary's output.
func (s *service) expectExit(code int) {
	s.r.Helper()
	began := time.Now()
	if got := s.ExitCode(); got != code || time.Since(began) > rig.Patience/2 {
		s.r.Errorf("it ended with %d after %v, want %d", got, time.Since(began), code)
	}
	s.ended = true
}

func (s *service) pid() int                { return s.Cmd.Process.Pid }
func (s *service) path(name string) string { return filepath.Join(s.scenario.Dir, name) }

// write replaces a file in one step.
func (s *service) write(name string, content []byte) {
	// A child forked meanwhile would hold the file open, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	s.r.Must(os.WriteFile(s.path("new"), content, 0o700))
	s.r.Must(os.Rename(s.path("new"), s.path(name)))
}

func (s *service) setFault(fault string) *service {
	s.write("fault", []byte(fault))
	return s
}

func (s *service) order(command string, workers int) error {
	_, err := controlsock.Ask[Status](s.r.Context(), s.path("control"), controlsock.Request{Command: command, Workers: workers})
	return err
}

func (s *service) reload() error           { return s.order(controlsock.Reload, 0) }
func (s *service) scale(workers int) error { return s.order(controlsock.Scale, workers) }

func (s *service) workers() []WorkerStatus {
	s.r.Helper()
	status, err := controlsock.Ask[Status](s.r.Context(), s.path("control"), controlsock.Request{Command: controlsock.Status})
	s.r.Must(err)
	return status.Workers
}

// settled waits until there are just n workers, all serving, and none of them one of gone.
func (s *service) settled(n int, gone ...int) (workers []WorkerStatus) {
	s.r.Helper()
	s.r.Eventually(fmt.Sprint(n, " workers serve"), func() bool {
		workers = s.workers()
		return len(workers) == n && !slices.ContainsFunc(workers, func(w WorkerStatus) bool {
			return w.State != WorkerServing || slices.Contains(gone, w.PID)
		})
	})
	return workers
}

func (s *service) awaitConnections(want ...int) {
	s.r.Helper()
	s.r.Eventually(fmt.Sprint("the workers have ", want), func() bool {
		return slices.EqualFunc(s.workers(), want, func(w WorkerStatus, n int) bool { return w.Connections == n })
	})
}

// awaitEvent returns the error's first line.
func (s *service) awaitEvent(kind EventKind, pid int) string {
	s.r.Helper()
	return s.AwaitLog(fmt.Sprintf(`event: %s, worker -?\d+, pid %d: (.*)\n`, kind, pid))[1]
}

// awaitWaiting returns the first n workers that a fault has held up.
func (s *service) awaitWaiting(n int) (pids []int) {
	s.r.Helper()
	for _, match := range s.AwaitLogs(`(\d+) is waiting`, n) {
		pid, _ := strconv.Atoi(match[1])
		pids = append(pids, pid)
	}
	return pids
}

func (s *service) signalWorker(pid int, signal syscall.Signal) {
	s.r.Helper()
	if pid <= 0 { // that would be a group
		s.r.Fatal("the worker is down")
	}
	s.r.Must(syscall.Kill(pid, signal))
}

func (s *service) kill(pid int) {
	s.r.Helper()
	s.signalWorker(pid, syscall.SIGKILL)
	s.awaitEvent(EventExited, pid)
}

// freeze returns once every thread has stopped.
func (s *service) freeze(pid int) {
	s.r.Helper()
	s.signalWorker(pid, syscall.SIGSTOP)
	s.r.Eventually("it is frozen", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			var id int
			var name, state string
			text, _ := os.ReadFile(path)
			_, _ = fmt.Sscan(string(text), &id, &name, &state)
			return state != "T"
		})
	})
}

func (s *service) descriptors() int {
	s.r.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.pid()))
	s.r.Must(err)
	return len(entries)
}

func expectValue[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
