package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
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

// process is a running rota command.
type process struct {
	*rig.Process
	t *testing.T
}

func start(t *testing.T, args ...string) *process {
	t.Helper()
	return startFrom(t, rig.Self(t), nil, args...)
}

// startFrom runs a copy of the test binary. The tester's own settings do not reach it.
func startFrom(t *testing.T, binary string, env []string, args ...string) *process {
	t.Helper()
	cmd := exec.Command(binary, args...)
	cmd.Env = append([]string{asMain + "=1", "ROTA_MODE=", "ROTA_CONTROL="}, env...)
	return &process{rig.Start(t, cmd), t}
}

// startDemo returns once HTTP is served on a free port. A flag in flags overrides the ones set here.
func startDemo(t *testing.T, flags ...string) *process {
	t.Helper()
	p := start(t, slices.Concat([]string{"demo", "--http", anyPort, "--admin", "off"}, flags)...)
	p.address("http")
	return p
}

// address returns where the log says that protocol is served.
func (p *process) address(protocol string) string {
	p.t.Helper()
	address := p.AwaitLog(`protocol=` + protocol + ` address=("[^"]*"|\S+)\s`)[1]
	if unquoted, err := strconv.Unquote(address); err == nil {
		return unquoted
	}
	return address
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
