package server_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// pipedSite has the default logger, and a pipe for its standard error that only the test can read.
type pipedSite struct {
	*processSite
	cmd    *exec.Cmd
	stderr *os.File
	exited chan error
}

func onPipe(t *testing.T, test func(*pipedSite)) {
	t.Parallel()
	for _, mode := range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		t.Run(string(mode), func(t *testing.T) {
			site, cmd := processPrepare(t, release{Mode: mode, DefaultLogger: true, Quiet: true, Listeners: []releaseListener{{Name: "http", Address: "unix:http"}}})
			stderr, w, err := os.Pipe()
			site.Must(err)
			defer stderr.Close()
			cmd.Env, cmd.Stderr = append(os.Environ(), cmd.Env...), w
			site.Must(cmd.Start())
			site.Must(w.Close())
			s := &pipedSite{site, cmd, stderr, make(chan error, 1)}
			go func() { s.exited <- cmd.Wait() }()
			defer cmd.Process.Kill() //nolint:errcheck // it has usually exited
			s.Eventually("it has started", func() bool {
				_, err := s.command(controlsock.Request{Command: controlsock.Status})
				return err == nil
			})
			test(s)
		})
	}
}

func (s *pipedSite) connect() *httpWire {
	return s.dialTo(&net.UnixAddr{Net: "unix", Name: s.path("http")})
}

// failOften has far more logged than a pipe holds, by one process, and expects every request to be answered.
func (s *pipedSite) failOften() (requests int) {
	s.Helper()
	c := s.connect()
	defer c.Close()
	pid := c.who().PID
	for ; requests < 600; requests++ {
		s.equal("status", c.statusOf("/fail"), http.StatusInternalServerError)
	}
	s.equal("the process", c.who().PID, pid)
	return requests
}

// reloadNoisily has the primary copy more from a starting worker than a pipe holds.
func (s *pipedSite) reloadNoisily() {
	s.Helper()
	if s.release.Mode == cluster.ProcessMode {
		s.deploy(func(r *release) { r.Banner = 1 << 20 })
		s.reload()
	}
}

func (s *pipedSite) stop() { s.Must(s.cmd.Process.Signal(syscall.SIGTERM)) }

func (s *pipedSite) serveReloadAndStop() {
	s.failOften()
	s.reloadNoisily()
	s.failOften()
	s.stop()
	s.Must(rig.Receive(s, s.exited))
}

func TestStandardErrorThatNobodyReadsHoldsUpNoRequestReloadOrStop(t *testing.T) {
	onPipe(t, (*pipedSite).serveReloadAndStop)
}

func TestBrokenStandardErrorKillsNoProcess(t *testing.T) {
	onPipe(t, func(s *pipedSite) {
		s.Must(s.stderr.Close())
		s.serveReloadAndStop()
	})
}

func TestStopWritesTheLinesThatWaitedForStandardError(t *testing.T) {
	onPipe(t, func(s *pipedSite) {
		requests := s.failOften()
		s.stop()
		logged, err := io.ReadAll(s.stderr)
		s.Must(err)
		s.equal("failures logged", strings.Count(string(logged), "handler failed"), requests)
		s.equal("access lines", strings.Count(string(logged), "msg=request"), requests)
	})
}

// A program that is not in Go shows what it inherited. Go's runtime would set its own handler.
func TestChildOfAServerDoesNotInheritAnIgnoredBrokenPipe(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		status, err := exec.Command(rig.Program(r, "cat"), "/proc/self/status").Output()
		r.Must(err)
		_, mask, _ := strings.Cut(string(status), "SigIgn:")
		var ignored uint64
		_, err = fmt.Sscanf(mask, "%x", &ignored)
		r.Must(err)
		if ignored&(1<<(syscall.SIGPIPE-1)) != 0 {
			r.Errorf("the child ignores the signals %x", ignored)
		}
	})
}
