package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/internal/rig"
)

const (
	// asMain makes the test binary run as the rota command.
	asMain  = "ROTA_TEST_AS_MAIN"
	anyPort = "127.0.0.1:0"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// process is a running rota command. It is killed when its test ends, or after Patience.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout strings.Builder // readable once exited is closed
	exited chan struct{}

	mu      sync.Mutex
	stderr  strings.Builder
	changed chan struct{}
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	ctx, kill := context.WithTimeout(t.Context(), rig.Patience)
	p := &process{t: t, cmd: exec.CommandContext(ctx, self, args...), exited: make(chan struct{}), changed: make(chan struct{})}
	// The race detector would otherwise sleep for a second at exit.
	p.cmd.Env = append(os.Environ(), asMain+"=1", "GORACE=atexit_sleep_ms=0")
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, p
	must(t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // exitCode reports it
	}()
	t.Cleanup(func() {
		kill()
		<-p.exited
		if t.Failed() || strings.Contains(p.logged(), "DATA RACE") {
			t.Errorf("rota %q logged:\n%s", args, p.logged())
		}
	})
	return p
}

// startDemo returns once HTTP is served on a free port. A flag in flags overrides the ones set here.
func startDemo(t *testing.T, flags ...string) *process {
	t.Helper()
	p := start(t, slices.Concat([]string{"demo", "--http", anyPort, "--admin", "off"}, flags)...)
	p.address("http")
	return p
}

// Write takes the process's standard error.
func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.changed = make(chan struct{})
	return p.stderr.Write(text)
}

func (p *process) snapshot() (text string, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.String(), p.changed
}

func (p *process) logged() string {
	text, _ := p.snapshot()
	return text
}

// awaitLog returns the first match of pattern in the log, and its groups.
func (p *process) awaitLog(pattern string) []string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for exited := false; ; {
		text, changed := p.snapshot()
		if match := wanted.FindStringSubmatch(text); match != nil {
			return match
		}
		if exited {
			p.t.Fatalf("it exited without logging %q", pattern)
		}
		select {
		case <-changed:
		case <-p.exited:
			exited = true
		}
	}
}

// address returns where the log says that protocol is served.
func (p *process) address(protocol string) string {
	p.t.Helper()
	address := p.awaitLog(`protocol=` + protocol + ` address=("[^"]*"|\S+) `)[1]
	if unquoted, err := strconv.Unquote(address); err == nil {
		return unquoted
	}
	return address
}

func (p *process) exitCode() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) url(path string) string { return "http://" + p.address("http") + path }

func (p *process) dial(protocol string) *net.TCPConn {
	p.t.Helper()
	conn, err := net.Dial("tcp", p.address(protocol))
	must(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	must(p.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn.(*net.TCPConn)
}

// client makes a connection for each request.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}

// reply is a response that was read whole.
type reply struct {
	status int
	header http.Header
	body   string
}

func (p *process) request(method, path, body string) reply {
	p.t.Helper()
	request, err := http.NewRequest(method, p.url(path), strings.NewReader(body))
	must(p.t, err)
	response, err := client.Do(request)
	must(p.t, err)
	defer response.Body.Close()
	return reply{response.StatusCode, response.Header, readAll(p.t, response.Body)}
}

func (p *process) get(path string) reply {
	p.t.Helper()
	return p.request(http.MethodGet, path, "")
}

// stream returns the header and the unread body of a GET.
func (p *process) stream(path string) (http.Header, *bufio.Reader) {
	p.t.Helper()
	response, err := client.Get(p.url(path))
	must(p.t, err)
	p.t.Cleanup(func() { response.Body.Close() })
	return response.Header, bufio.NewReader(response.Body)
}

func readAll(t *testing.T, r io.Reader) string {
	t.Helper()
	data, err := io.ReadAll(r)
	must(t, err)
	return string(data)
}

func send(t *testing.T, w io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(w, text)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
