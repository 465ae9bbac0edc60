package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
)

// host is a place of a test's own, so that its commands can find no service but those that it starts.
type host struct {
	*rig.Rig
	folder, binary string
	env            []string
}

// newHost makes the test parallel.
func newHost(t *testing.T) *host {
	t.Helper()
	t.Parallel()
	return newSerialHost(t)
}

func newSerialHost(t *testing.T) *host {
	t.Helper()
	folder, err := os.MkdirTemp("", "rota") // a test's own has too long a name for a socket
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	return &host{&rig.Rig{T: t}, folder, rig.Self(t), []string{"XDG_RUNTIME_DIR=" + folder, "TMPDIR=" + folder}}
}

func (h *host) path(name string) string { return filepath.Join(h.folder, name) }

func (h *host) with(env ...string) *host {
	return &host{h.Rig, h.folder, h.binary, slices.Concat(h.env, env)}
}

// install puts a new binary in place by a rename, as a deployment does.
func (h *host) install(content []byte, mode os.FileMode) {
	h.Helper()
	h.binary = h.path("service")
	syscall.ForkLock.RLock() // a child that inherited the open file would make it too busy to run
	defer syscall.ForkLock.RUnlock()
	h.Must(os.WriteFile(h.path("next"), content, mode))
	h.Must(os.Rename(h.path("next"), h.binary))
}

func (h *host) installSelf() {
	h.Helper()
	content, err := os.ReadFile(rig.Self(h))
	h.Must(err)
	h.install(content, 0o755)
}

// demo returns once all is served. A flag in flags overrides the ones set here.
func (h *host) demo(flags ...string) *process {
	h.Helper()
	usual := []string{"demo", "--http", anyPort, "--admin", anyPort, "--mode", "process", "--workers", "2", "--hang-timeout", "1m"}
	p := startFrom(h.T, h.binary, h.env, append(usual, flags...)...)
	p.address("http")
	return p
}

func (h *host) run(args ...string) *process {
	h.Helper()
	return startFrom(h.T, rig.Self(h), h.env, args...)
}

func (h *host) succeed(args ...string) string {
	h.Helper()
	p := h.run(args...)
	if code := p.ExitCode(); code != 0 || p.Logged() != "" {
		h.Fatalf("rota %q: exit code %d", args, code)
	}
	return p.Output()
}

// wantFailure expects the command, which is split at spaces, to fail for all of the reasons.
func (h *host) wantFailure(command string, reasons ...string) {
	h.Helper()
	p := h.run(strings.Fields(command)...)
	code := p.ExitCode()
	_, got, _ := strings.Cut(p.Logged(), "rota: ") // a demo may have logged before it
	missing := func(reason string) bool { return !strings.Contains(got, reason) }
	if code != 1 || slices.ContainsFunc(reasons, missing) || p.Output() != "" {
		h.Errorf("rota %s: exit code %d and %q; want %q", command, code, got, reasons)
	}
}

// status runs any command that prints one.
func (h *host) status(args ...string) (status cluster.Status) {
	h.Helper()
	h.Must(json.Unmarshal([]byte(h.succeed(append(args, "--json")...)), &status))
	return status
}

func serving(status cluster.Status) (pids []int) {
	for _, w := range status.Workers {
		if w.State == cluster.WorkerServing {
			pids = append(pids, w.PID)
		}
	}
	return pids
}

func (p *process) pid() int { return p.Cmd.Process.Pid }

func (p *process) awaitCleanExits(workers []int) {
	p.t.Helper()
	for _, pid := range workers {
		if problem := p.AwaitLog(fmt.Sprintf(`"a worker exited" worker=\d+ pid=%d\b(.*)\n`, pid))[1]; problem != "" {
			p.t.Errorf("worker %d ended with%s", pid, problem)
		}
	}
}

// workerPID returns who serves a new connection.
func (p *process) workerPID() int {
	p.t.Helper()
	var who struct{ PID int }
	must(p.t, json.Unmarshal([]byte(p.get("/whoami").body), &who))
	return who.PID
}

// probe returns the status of a path on the admin listener.
func (p *process) probe(path string) int {
	p.t.Helper()
	response, err := client.Get("http://" + p.address("admin") + path)
	must(p.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// echoOnce sends one POST, and reports whether the response is the connection's last.
func echoOnce(conn net.Conn, replies *bufio.Reader, path, body string) (last bool, err error) {
	if _, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: demo\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body); err != nil {
		return false, err
	}
	response, err := http.ReadResponse(replies, nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	got, err := io.ReadAll(response.Body)
	if err == nil && string(got) != body {
		err = fmt.Errorf("got %s and %.80q", response.Status, got)
	}
	return response.Close, err
}
