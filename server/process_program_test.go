package server_test

// This file is the program that the tests of process mode run, as the test binary started again.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// releaseVariable names the program's folder, which has these files.
const (
	releaseVariable = "ROTA_TEST_RELEASE"

	releaseFile = "release.json"
	controlFile = "control"
	certFile    = "cert.pem"
	keyFile     = "key.pem"
	outageFile  = "outage" // fails a readiness check
	blockFile   = "block"  // keeps /block from returning

	largeReply = 8 // times httpPayload, which is more than the kernel takes
)

// release is what each process reads at its start, so a test deploys by writing another.
type release struct {
	Mode                                  cluster.Mode
	Driver                                reactor.Driver
	Workers, MaxConnections, MaxDraining  int
	HeaderTimeout, IdleTimeout            time.Duration
	DrainDelay, DrainTimeout, DrainSpread time.Duration
	StartTimeout, HangTimeout             time.Duration
	Watermarks                            backpressure.Watermarks
	Listeners                             []releaseListener
	BadServerFirst                        bool // one in process mode fails to start, ahead of the real one
	NeverReady                            bool
	ListenAndServe                        bool // it is a net/http program with one call changed, and ignores the other fields
	DefaultLogger                         bool
	Quiet                                 bool // it does not say where it listens
	Banner                                int  // bytes that it writes to standard error as it starts
}

// releaseListener has a Name that begins with its kind, such as "https 2".
type releaseListener struct {
	Name, Address string
	DrainTimeout  time.Duration
}

func runRelease(folder string) error {
	ctx, restore := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer restore()
	var r release
	text, err := os.ReadFile(filepath.Join(folder, releaseFile))
	if err := cmp.Or(err, json.Unmarshal(text, &r), os.Chdir(folder)); err != nil {
		return err
	}
	if r.Banner > 0 {
		fmt.Fprintln(os.Stderr, strings.Repeat("#", r.Banner))
	}
	if r.NeverReady {
		fmt.Fprintln(os.Stderr, "waiting for the database")
		<-ctx.Done()
		return nil
	}
	if r.ListenAndServe {
		return fmt.Errorf("it returned: %w", server.ListenAndServe("127.0.0.1:0", nil))
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if r.DefaultLogger {
		log = nil
	}
	if r.BadServerFirst {
		bad := server.New(server.Config{Mode: cluster.ProcessMode, HeaderTimeout: -time.Second})
		bad.HTTP("127.0.0.1:0", server.NewMux())
		fmt.Fprintln(os.Stderr, "the first server:", bad.Start(ctx))
	}
	srv := server.New(server.Config{
		Mode: r.Mode, Driver: r.Driver, Workers: r.Workers, MaxConnections: r.MaxConnections, Watermarks: r.Watermarks, Logger: log,
		HeaderTimeout: r.HeaderTimeout, IdleTimeout: r.IdleTimeout, MaxLag: time.Hour, // a busy machine must shed nothing
		DrainDelay: r.DrainDelay, DrainTimeout: r.DrainTimeout, DrainSpread: r.DrainSpread,
		Supervision: cluster.Supervision{
			ControlSocket: filepath.Join(folder, controlFile), MaxDraining: r.MaxDraining,
			StartTimeout: r.StartTimeout, HangTimeout: cmp.Or(r.HangTimeout, time.Minute),
		},
	})
	listeners := map[string]*cluster.Listener{}
	for _, spec := range r.Listeners {
		if listeners[spec.Name], err = spec.addTo(srv, log); err != nil {
			return err
		}
		listeners[spec.Name].SetDrainTimeout(spec.DrainTimeout)
	}
	if err := srv.Start(ctx); err != nil {
		return err
	}
	for name, ln := range listeners {
		if !r.Quiet {
			fmt.Fprintf(os.Stderr, "%v: %s is at %s %s\n", srv.Role(), name, ln.Addr().Network(), ln.Addr())
		}
	}
	return srv.Wait()
}

func (spec releaseListener) addTo(srv *server.Server, log *slog.Logger) (*cluster.Listener, error) {
	address := cmp.Or(spec.Address, "127.0.0.1:0")
	mux, err := releaseRoutes(srv, spec.Name)
	if err != nil {
		return nil, err
	}
	switch kind, _, _ := strings.Cut(spec.Name, " "); kind {
	case "proxied":
		ln := srv.HTTP(address, mux)
		ln.SetProxyProtocol("127.0.0.1")
		return ln, nil
	case "https":
		secure, err := server.TLSFromFiles(log, server.KeyPair{CertFile: certFile, KeyFile: keyFile})
		return srv.HTTPS(address, mux, secure), err
	case "echo":
		return srv.TCP(address, server.TCPHandler[struct{}]{Frame: echoFrame}), nil
	case "udp":
		return srv.UDP(address, server.UDPHandler{Datagram: signedEcho}), nil
	case "stubborn": // it tells its client of each warning, and stays open
		return srv.TCP(address, server.TCPHandler[struct{}]{Frame: echoFrame, Draining: func(c *server.Conn[struct{}]) {
			_, _ = c.Write([]byte("draining\n")) // the client notices a loss
		}}), nil
	case "foreign":
		ln, foreign := srv.NetListener(address), &http.Server{Handler: stdRoutes(spec.Name)}
		go foreign.Serve(ln) //nolint:errcheck // Shutdown ends it
		context.AfterFunc(srv.Draining(), func() { _ = foreign.Shutdown(context.Background()) })
		return ln.Listener, nil
	default:
		return srv.HTTP(address, mux), nil
	}
}

func echoFrame(c *server.Conn[struct{}], frame []byte) error {
	_, err := c.Write(frame)
	return err
}

// signedEcho adds the process's ID, and first sleeps for as long as a datagram such as "5ms" says.
func signedEcho(p server.UDPPeer, data []byte) error {
	if nap, _ := time.ParseDuration(strings.Fields(string(data))[0]); nap > 0 {
		if err := p.Task().Sleep(nap); err != nil {
			return err
		}
	}
	return p.Write(fmt.Appendf(data, " from %d", os.Getpid()))
}

// servedBy is the reply of /who.
type servedBy struct {
	PID                     int
	Listener, Local, Remote string
}

func releaseRoutes(srv *server.Server, listener string) (*server.Mux, error) {
	mux := server.NewMux()
	mux.Handle("/hello", httpHello)
	mux.Handle("/echo", httpEcho)
	mux.Handle("/who", func(w *server.Response, r *server.Request) error {
		return w.JSON(http.StatusOK, servedBy{os.Getpid(), listener, r.LocalAddr().String(), r.RemoteAddr().String()})
	})
	mux.Handle("/work", func(w *server.Response, r *server.Request) error {
		return httpWork(w, r, os.Getpid())
	})
	mux.Handle("/large", func(w *server.Response, _ *server.Request) error {
		return w.Text(http.StatusOK, strings.Repeat(httpPayload(), largeReply))
	})
	mux.Handle("/events", func(w *server.Response, _ *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		return cmp.Or(stream.Send(server.Event{Data: "first"}), stream.Wait())
	})
	mux.Handle("/block", func(w *server.Response, r *server.Request) error {
		for fileExists(blockFile) {
			time.Sleep(time.Millisecond)
		}
		return httpHello(w, r)
	})
	mux.With(server.AccessLog(slog.New(slog.NewTextHandler(os.Stderr, nil)))).Handle("/fail", httpFail(errors.New(strings.Repeat("broken ", 100))))
	mux.Handle("GET /locked", sleepWithLock)
	mux.Mount("/std/", http.StripPrefix("/std", stdRoutes(listener)))
	mux.Mount("/livez", srv.Liveness())
	mux.Mount("/readyz", srv.Readiness(func(context.Context) error {
		if fileExists(outageFile) {
			return errors.New("the database is down")
		}
		return nil
	}))
	sockets, err := websocket.New(websocket.Handler[struct{}]{Message: func(*websocket.Conn[struct{}], websocket.Message) error { return nil }})
	if err == nil {
		mux.Handle("/ws", sockets)
	}
	return mux, err
}

var sleepLock sync.Mutex

// sleepWithLock deadlocks its loop when a second request comes.
func sleepWithLock(_ *server.Response, r *server.Request) error {
	sleepLock.Lock()
	defer sleepLock.Unlock()
	return r.Task().Sleep(time.Minute)
}

func stdRoutes(listener string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/who", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(servedBy{os.Getpid(), listener, fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)), r.RemoteAddr})
	})
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the client notices a loss
		_, _ = w.Write(body)
	})
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	return mux
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
