package observe_test

// This file is the tests' handle on the running program.

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
)

type service struct {
	target
	process *rig.Process
	mode    cluster.Mode
	folder  string
}

func inBothModes(t *testing.T, test func(*service), env ...string) {
	t.Parallel()
	for _, mode := range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		t.Run(string(mode), func(t *testing.T) { test(startService(t, mode, env...)) })
	}
}

func startService(t *testing.T, mode cluster.Mode, env ...string) *service {
	t.Parallel()
	s := &service{target: target{Rig: &rig.Rig{T: t}}, mode: mode}
	var err error
	s.folder, err = os.MkdirTemp("", "rota") //nolint:usetesting // a socket's path must be short
	s.Must(err)
	t.Cleanup(func() { os.RemoveAll(s.folder) })
	cmd := exec.Command(rig.Self(t))
	cmd.Env = append(env, folderVariable+"="+s.folder, "ROTA_MODE="+string(mode), controlsock.Variable+"="+filepath.Join(s.folder, "control"), "NOTIFY_SOCKET=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.process = rig.Start(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // a frozen worker would stay for ever
			return
		}
		s.process.Signal(syscall.SIGTERM)
		if s.release(); s.process.ExitCode() != 0 {
			t.Error("it did not stop cleanly")
		}
	})
	at := s.process.AwaitLog(`serving (\S+) and (\S+)\n`)
	s.addr, err = net.ResolveTCPAddr("tcp", at[1])
	s.Must(err)
	s.adminURL = "http://" + at[2]
	return s
}

func (s *service) release() { s.Must(os.WriteFile(filepath.Join(s.folder, releaseFile), nil, 0o600)) }

// order returns once no worker is starting or draining.
func (s *service) order(command string, workers int) {
	s.Helper()
	s.ask(controlsock.Request{Command: command, Workers: workers})
	s.settle(0)
}

func (s *service) ask(request controlsock.Request) []cluster.WorkerStatus {
	s.Helper()
	status, err := controlsock.Ask[cluster.Status](s.Context(), filepath.Join(s.folder, "control"), request)
	s.Must(err)
	return status.Workers
}

func (s *service) workers() []cluster.WorkerStatus {
	return s.ask(controlsock.Request{Command: controlsock.Status})
}

func (s *service) settle(gone int) {
	s.Helper()
	s.Eventually("all workers serve", func() bool {
		return !slices.ContainsFunc(s.workers(), func(w cluster.WorkerStatus) bool { return w.State != cluster.WorkerServing || w.PID == gone })
	})
}

func (s *service) signal(worker int, signal syscall.Signal) (pid int) {
	s.Helper()
	if pid = s.workers()[worker].PID; pid <= 0 { // that would be a group
		s.Fatal("the worker is down")
	}
	s.Must(syscall.Kill(pid, signal))
	return pid
}

// kill returns once the worker has been replaced.
func (s *service) kill(worker int) { s.settle(s.signal(worker, syscall.SIGKILL)) }

// dialBoth returns a connection to each worker, and how many requests for /hello that took.
func (s *service) dialBoth() (byID [2]*wire, hellos float64) {
	s.Helper()
	s.Eventually("both workers have answered", func() bool {
		var id int
		c := s.dial(getOf("/hello"))
		_, err := fmt.Sscan(c.want(http.StatusOK), &id)
		s.Must(err)
		byID[id] = c
		hellos++
		return byID[0] != nil && byID[1] != nil
	})
	return byID, hellos
}

// holdBoth blocks both loops until the release.
func (s *service) holdBoth(nap string) (held [2]*wire) {
	s.Helper()
	held, _ = s.dialBoth()
	for _, c := range held {
		c.send(getOf("/hold?" + nap))
	}
	s.process.AwaitLogs("holding", len(held))
	return held
}
