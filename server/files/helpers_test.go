package files_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/files"
)

// site is a server with files under /files/, and a client of it.
type site struct {
	*rig.Rig
	addr   net.Addr
	client *http.Client
}

func start(r *rig.Rig, cfg files.Config, routes ...func(*server.Mux, *files.Handler)) *site {
	r.Helper()
	static, err := files.New(cfg)
	r.Must(err)
	mux := server.NewMux()
	mux.Handle("/files/", static.Serve)
	for _, add := range routes {
		add(mux, static)
	}
	srv := server.New(server.Config{Workers: 1, Driver: reactor.Driver(r.Driver), Logger: r.Logger, CleartextHTTP2: true, Debug: true, MaxLag: rig.Patience})
	ln := srv.HTTP("127.0.0.1:0", mux)
	ctx, stop := context.WithCancel(context.Background())
	r.Must(srv.Start(ctx))
	r.Cleanup(func() {
		stop()
		if err := srv.Wait(); err != nil || strings.Contains(r.Logged(), "panic") {
			r.Error("it stopped with", err)
		}
	})
	s := &site{Rig: r, addr: ln.Addr()}
	s.speak("HTTP/1.1")
	return s
}

var protocols = []string{"HTTP/1.1", "HTTP/2.0"}

func (s *site) speak(proto string) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return s.Connect(s.addr) },
		Protocols:   new(http.Protocols), DisableCompression: true,
	}
	transport.Protocols.SetHTTP1(proto == "HTTP/1.1")
	transport.Protocols.SetUnencryptedHTTP2(proto != "HTTP/1.1")
	s.Cleanup(transport.CloseIdleConnections)
	s.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func virtual(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, test)
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// newRequest takes fields as "Name: value".
func newRequest(method, path string, fields ...string) *http.Request {
	request, err := http.NewRequest(method, "http://site.test"+path, nil)
	if err != nil {
		panic(err)
	}
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		request.Header.Add(name, value)
	}
	return request
}

func (s *site) ask(method, path string, fields ...string) answer {
	response, err := s.client.Do(newRequest(method, path, fields...))
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body), err}
}

// want checks the body only of a success.
func (s *site) want(path string, status int, body string, fields ...string) http.Header {
	s.Helper()
	got := s.ask("GET", path, fields...)
	if got.err != nil || got.status != status || status < 300 && got.body != body {
		s.Errorf("%.80s %q: got %d %.60q (%v), want %d %.60q", path, fields, got.status, got.body, got.err, status, body)
	}
	return got.header
}

func (s *site) equal(what string, got, want any) {
	s.Helper()
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		s.Errorf("%s: got %.200q, want %.200q", what, got, want)
	}
}

// folder makes these files in a new folder. A content of "-> target" makes a link, where $DIR is the folder.
func folder(t testing.TB, contents map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		target, isLink := strings.CutPrefix(content, "-> ")
		if err == nil && isLink {
			err = os.Symlink(strings.ReplaceAll(target, "$DIR", dir), path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return string(data)
}
