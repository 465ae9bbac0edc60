package proxy_test

// This file has nginx, Node and net/http as upstreams, each in a process of its own.

import (
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/proxy"
)

// Each program has the payload at /large, refuses an upload to /refuse, and answers anything else with its port.
const (
	nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
	access_log off; keepalive_requests 50; gzip on; client_max_body_size 1k;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	server {
		listen 127.0.0.1:%s %s;
		location / { return 200 $server_port; }
		location /large { root .; default_type text/html; }
	}
}`
	nodeProgram = `const [port, scheme] = process.argv.slice(1), large = fs.readFileSync("large");
(scheme === "h2c" ? http2 : http).createServer((request, response) => {
	if (request.url === "/refuse") return response.writeHead(413).end();
	if (request.url !== "/large") return response.end(port);
	if (!request.headers["accept-encoding"]) return response.end(large);
	response.writeHead(200, {"content-encoding": "gzip"}).end(zlib.gzipSync(large));
}).listen(port, "127.0.0.1");`

	portVariable = "PROXY_TEST_PORT"
)

func TestMain(m *testing.M) {
	if port := os.Getenv(portVariable); port != "" {
		log.Fatal(serveNetHTTP(port))
	}
	m.Run()
}

func serveNetHTTP(port string) error {
	std := &http.Server{Addr: "127.0.0.1:" + port, Protocols: new(http.Protocols)}
	std.Protocols.SetHTTP1(true)
	std.Protocols.SetUnencryptedHTTP2(true)
	std.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/refuse":
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		case r.URL.Path != "/large":
			fmt.Fprint(w, port)
		case r.Header.Get("Accept-Encoding") == "":
			fmt.Fprint(w, payload)
		default:
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			fmt.Fprint(zipped, payload)
			zipped.Close()
		}
	})
	return std.ListenAndServe()
}

// program is an upstream that can be killed, and started again on its port.
type program struct {
	*rig.Rig
	name, scheme, port, dir string
	process                 *rig.Process
}

// reservePort binds a socket that never listens, so that only a server that asks for the port by number gets it.
func reservePort(r *rig.Rig) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	r.Must(err)
	r.Cleanup(func() { syscall.Close(fd) })
	r.Must(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	r.Must(syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	r.Must(err)
	return fmt.Sprint(bound.(*syscall.SockaddrInet4).Port)
}

func (p *program) start() {
	cmd := exec.Command(rig.Self(p))
	switch p.name {
	case "nginx":
		config := fmt.Appendf(nil, nginxConfig, p.port, map[string]string{"h2c": "http2"}[p.scheme])
		p.Must(os.WriteFile(filepath.Join(p.dir, "nginx.conf"), config, 0o600))
		cmd = exec.Command(rig.Program(p, "nginx"), "-p", p.dir, "-c", "nginx.conf", "-e", "stderr")
	case "node":
		cmd = exec.Command(rig.Program(p, "node"), "-e", nodeProgram, p.port, p.scheme)
	}
	cmd.Dir, cmd.Env = p.dir, []string{portVariable + "=" + p.port}
	p.process = rig.Start(p, cmd)
	p.Eventually("it listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+p.port)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

func (p *program) kill() {
	p.process.Signal(syscall.SIGKILL)
	p.process.ExitCode()
}

// eachProgram runs test on a gateway to n processes. It proxies every path but /call/PATH, which has the client fetch PATH from the first.
func eachProgram(t *testing.T, n int, test func(*gateway, []*program)) {
	for _, kind := range []string{"nginx http", "nginx h2c", "node http", "node h2c", "net/http http", "net/http h2c"} {
		t.Run(kind, func(t *testing.T) {
			r := rig.WithLogs(t)
			name, scheme, _ := strings.Cut(kind, " ")
			var programs []*program
			var cfg proxy.Config
			for range n {
				p := &program{Rig: r, name: name, scheme: scheme, port: reservePort(r), dir: t.TempDir()}
				r.Must(os.WriteFile(filepath.Join(p.dir, "large"), []byte(payload), 0o600))
				p.start()
				programs, cfg.Upstreams = append(programs, p), append(cfg.Upstreams, scheme+"://127.0.0.1:"+p.port)
			}
			test(start(r, server.Config{NeverShed: []string{"/"}}, cfg, calling(programs[0])), programs)
		})
	}
}

func calling(p *program) server.Middleware {
	caller, err := client.New(client.Config{CleartextHTTP2: p.scheme == "h2c"})
	p.Must(err)
	return func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			path, wanted := strings.CutPrefix(r.Path(), "/call")
			if !wanted {
				return next(w, r)
			}
			request := &client.Request{URL: "http://127.0.0.1:" + p.port + path}
			if path == "/refuse" {
				request.Method, request.Body = http.MethodPost, []byte(strings.Repeat(payload, 8))
			}
			response, err := caller.Do(r.Task(), request)
			if err != nil {
				return err
			}
			return w.Bytes(response.Status, "", response.Body)
		}
	}
}

func TestRealServersAreUnderstood(t *testing.T) {
	eachProgram(t, 1, func(g *gateway, programs []*program) {
		g.speak("HTTP/2.0") // net/http's HTTP/1 client may miss a refusal
		for _, prefix := range []string{"", "/call"} {
			g.equal("small", g.get(prefix+"/"), "200 "+programs[0].port)
			g.equal("large", g.get(prefix+"/large"), "200 "+payload)
			refusal := g.open(g.request("POST", prefix+"/refuse", strings.NewReader(strings.Repeat(payload, 8))))
			g.equal("refusal", refusal.StatusCode, http.StatusRequestEntityTooLarge)
			programs[0].kill()
			programs[0].start()
			g.equal("after a restart", g.get(prefix+"/"), "200 "+programs[0].port)
		}
	})
}

func TestNoGETWithoutAReplyFailsAsRealServersAreKilledAndRestarted(t *testing.T) {
	eachProgram(t, 3, func(g *gateway, programs []*program) {
		g.client.Transport.(*http.Transport).MaxIdleConnsPerHost = 16
		var stop atomic.Bool
		var failures atomic.Int64
		var lanes sync.WaitGroup
		served := map[string]*atomic.Int64{}
		for _, p := range programs {
			served[p.port] = new(atomic.Int64)
		}
		for range 16 {
			lanes.Go(func() {
				for !stop.Load() {
					var body []byte
					if response, err := g.client.Get("http://front.test/"); err == nil {
						body, _ = io.ReadAll(response.Body)
						response.Body.Close()
					}
					cmp.Or(served[string(body)], &failures).Add(1)
				}
			})
		}
		finish := func() {
			stop.Store(true)
			lanes.Wait()
		}
		defer finish()
		awaitServing := func(p *program) {
			before := served[p.port].Load()
			g.Eventually("it serves", func() bool { return served[p.port].Load() > before+100 })
		}
		awaitServing(programs[0])
		programs[0].kill()
		awaitServing(programs[1])
		programs[0].start()
		programs[1].kill()
		awaitServing(programs[0])
		finish()
		if cut := strings.Count(g.Logged(), "cut short"); failures.Load() > 0 && cut == 0 {
			g.Errorf("%d requests failed, though no reply had begun", failures.Load())
		}
	})
}
