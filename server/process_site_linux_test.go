package server_test

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/controlsock"
	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

// processSite is a release that runs as another process.
type processSite struct {
	*httpSite // for its clients
	primary   *rig.Process
	release   release
	folder    string
	cert      certs.Cert
}

func named(names ...string) (listeners []releaseListener) {
	for _, name := range names {
		listeners = append(listeners, releaseListener{Name: name})
	}
	return listeners
}

// processStart has by default one worker process and a listener "http". It makes the test parallel.
func processStart(t *testing.T, r release) *processSite {
	t.Helper()
	s, cmd := processPrepare(t, r)
	s.primary = rig.Start(t, cmd)
	s.primary.AwaitLog(`(primary|standalone): .* is at`)
	return s
}

// processPrepare is processStart for a test that starts the command itself.
func processPrepare(t *testing.T, r release) (*processSite, *exec.Cmd) {
	t.Helper()
	t.Parallel()
	folder, err := os.MkdirTemp("", "rota") // a test's own has too long a name for a socket
	s := &processSite{httpSite: &httpSite{Rig: &rig.Rig{T: t}}, release: r, folder: folder, cert: certs.New(t, "test")}
	s.Must(err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	s.cert.Write(t, s.path(certFile), s.path(keyFile))
	s.deploy(func(r *release) {
		if r.Mode, r.Workers = cmp.Or(r.Mode, cluster.ProcessMode), max(r.Workers, 1); r.Listeners == nil {
			r.Listeners = named("http")
		}
	})
	cmd := exec.Command(rig.Self(t))
	cmd.Env = []string{releaseVariable + "=" + folder}
	return s, cmd
}

func processRun(t *testing.T, name string, r release, test func(*processSite)) {
	t.Run(name, func(t *testing.T) { test(processStart(t, r)) })
}

func onBothDrivers(t *testing.T, r release, test func(*processSite)) {
	t.Parallel()
	for _, r.Driver = range []reactor.Driver{reactor.Epoll, reactor.Portable} {
		processRun(t, string(r.Driver), r, test)
	}
}

func inBothModes(t *testing.T, r release, test func(*processSite)) {
	t.Parallel()
	for _, r.Mode = range []cluster.Mode{cluster.WorkerMode, cluster.ProcessMode} {
		processRun(t, string(r.Mode), r, test)
	}
}

func (s *processSite) path(name string) string { return filepath.Join(s.folder, name) }

func (s *processSite) touch(name string) { s.Must(os.WriteFile(s.path(name), nil, 0o600)) }

// deploy changes what the next worker will be.
func (s *processSite) deploy(change func(*release)) {
	change(&s.release)
	text, err := json.Marshal(s.release)
	s.Must(cmp.Or(err, os.WriteFile(s.path(releaseFile), text, 0o600)))
}

func (s *processSite) address(listener string) net.Addr {
	s.Helper()
	at := s.primary.AwaitLog(`: ` + listener + ` is at (\w+) (\S+)\n`)
	if at[1] == "unix" {
		return &net.UnixAddr{Net: "unix", Name: s.path(at[2])}
	}
	addr, err := net.ResolveTCPAddr("tcp", at[2])
	s.Must(err)
	return addr
}

func (s *processSite) connect(listener string) *httpWire {
	s.Helper()
	return s.dialTo(s.address(listener))
}

func (s *processSite) connectTLS(listener string, cfg *tls.Config) *httpWire {
	conn := tls.Client(s.Dial(s.address(listener)), cfg)
	return &httpWire{conn, s.httpSite, bufio.NewReader(conn)}
}

// connectTCP returns once the listener's echo has answered.
func (s *processSite) connectTCP(listener string) *httpWire {
	s.Helper()
	return s.connect(listener).wantEcho()
}

func (s *processSite) command(request controlsock.Request) (cluster.Status, error) {
	return controlsock.Ask[cluster.Status](s.Context(), s.path(controlFile), request)
}

func (s *processSite) tryReload() error {
	_, err := s.command(controlsock.Request{Command: controlsock.Reload})
	return err
}

func (s *processSite) reload() {
	s.Helper()
	s.Must(s.tryReload())
}

// workers returns the PIDs of those in a state.
func (s *processSite) workers(state cluster.WorkerState) (pids []int) {
	s.Helper()
	status, err := s.command(controlsock.Request{Command: controlsock.Status})
	s.Must(err)
	for _, w := range status.Workers {
		if w.State == state {
			pids = append(pids, w.PID)
		}
	}
	return pids
}

// awaitExit returns what the primary had to say of it, which is nothing after a clean drain.
func (s *processSite) awaitExit(pid int) string {
	s.Helper()
	return s.primary.AwaitLog(fmt.Sprintf(`"a worker exited" worker=\d+ pid=%d\b(.*)\n`, pid))[1]
}

func (s *processSite) wantCleanExit(pids ...int) {
	s.Helper()
	for _, pid := range pids {
		s.equal("the old worker's error", s.awaitExit(pid), "")
	}
}

// beginReload returns the only worker's PID, once that is moving its connections.
func (s *processSite) beginReload() (old int) {
	s.Helper()
	witness := s.connect("http")
	defer witness.Close()
	old = witness.who().PID
	s.reload()
	s.Eventually("a connection has moved", func() bool { return witness.who().PID != old })
	return old
}

func (s *processSite) stop() { s.primary.Signal(syscall.SIGTERM) }

func (s *processSite) wantCleanStop() {
	s.Helper()
	s.equal("exit code", s.primary.ExitCode(), 0)
	s.equal("an error was logged", strings.Contains(s.primary.Logged(), "level=ERROR"), false)
}

func (c *httpWire) who() servedBy {
	c.site.Helper()
	return c.send(httpHead("GET /who")).servedBy()
}

func (c *httpWire) servedBy() (who servedBy) {
	c.site.Helper()
	c.site.Must(json.Unmarshal([]byte(c.reply().text), &who))
	return who
}

func (c *httpWire) statusOf(path string) int {
	c.site.Helper()
	return c.send(httpHead("GET " + path)).reply().StatusCode
}

// wantMoved expects the same connection as before in all but its process.
func (c *httpWire) wantMoved(before servedBy) {
	c.site.Helper()
	for _, path := range []string{"/who", "/std/who"} {
		after := c.send(httpHead("GET " + path)).servedBy()
		c.site.equal("it stayed", after.PID == before.PID, false)
		after.PID = before.PID
		c.site.equal(path, after, before)
	}
}

// beginUpload returns once the handler is waiting for a body of four bytes.
func (c *httpWire) beginUpload(path string) *httpWire {
	c.site.Helper()
	c.send(httpHead("POST "+path, httpLength(4), "Expect: 100-continue")).want(http.StatusContinue, "")
	return c
}

func (c *httpWire) wantEcho() *httpWire {
	c.site.Helper()
	c.site.wantNext(c.send("ping\n").in, "ping\n")
	return c
}

// awaitLast asks until a response announces the close, and expects that.
func (c *httpWire) awaitLast() {
	c.site.Helper()
	c.site.Eventually("a response is the last", func() bool { return c.send(httpHead("GET /hello")).want(http.StatusOK, "hello").Close })
	c.wantEOF()
}
