package observe_test

// This file is the service that the test binary plays, in the mode that ROTA_MODE says.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/rota/rota/client"
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/observe"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const (
	folderVariable = "OBSERVE_TEST_FOLDER"
	// gathererVariable is "cached", "default" to register the collector there, or empty.
	gathererVariable = "OBSERVE_TEST_GATHERER"
	// releaseFile ends every hold, by appearing in the folder.
	releaseFile = "release"
	// outageFile fails the readiness check.
	outageFile = "outage"
	// addressFile holds an address for the endpoint, in place of any port.
	addressFile = "address"
)

var unrestorableEcho = server.TCPHandler[struct{}]{
	Frame: func(c *server.Conn[struct{}], frame []byte) error {
		_, err := c.Write(frame)
		return err
	},
	Save:    func(*server.Conn[struct{}]) (server.SavedState, error) { return server.SavedState{}, nil },
	Restore: func(*server.Conn[struct{}], server.SavedState) error { return errors.New("an unknown version") },
}

func runProgram(folder string) error {
	srv := server.New(server.Config{Workers: 2, CleartextHTTP2: true, MaxLag: rig.Patience, Supervision: cluster.Supervision{HangTimeout: rig.Patience}})
	admin := newProgramAdmin(srv, folder)
	defer admin.Close()
	mux, err := programRoutes(srv, folder)
	if err != nil {
		return err
	}
	own := prometheus.NewPedanticRegistry()
	own.MustRegister(admin.Collector())
	mux.Mount("/own", promhttp.HandlerFor(own, promhttp.HandlerOpts{}))
	mux.Mount("/default", promhttp.Handler())
	mux.Mount("/admin/", http.StripPrefix("/admin", admin))
	listener := srv.HTTP(anyPort, mux)
	datagrams := srv.UDP(anyPort, server.UDPHandler{MaxDatagram: 8, ReadBuffer: 16 << 10, Datagram: server.UDPPeer.Write})
	unrestorable := srv.TCP(anyPort, unrestorableEcho)
	address, _ := os.ReadFile(filepath.Join(folder, addressFile)) // usually there is none
	adminAt, err := admin.Listen(cmp.Or(string(address), anyPort))
	if err != nil {
		return err
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM) // for good, as a second signal may be on its way at the exit
	if err := srv.Start(ctx); err != nil {
		return err
	}
	if adminAt != nil {
		fmt.Fprintln(os.Stderr, "the echo is at", unrestorable.Addr())
		fmt.Fprintln(os.Stderr, "datagrams go to", datagrams.Addr())
		fmt.Fprintln(os.Stderr, "serving", listener.Addr(), "and", adminAt)
		defer hold(folder, time.Millisecond) // the endpoint outlasts the server
	}
	return srv.Wait()
}

func newProgramAdmin(srv *server.Server, folder string) *observe.Admin {
	cfg := observe.Config{Checks: []func(context.Context) error{checkDatabase(srv, folder)}}
	if os.Getenv(gathererVariable) == "cached" {
		cfg.Gatherer = prometheus.GathererFunc(sync.OnceValues[[]*dto.MetricFamily](prometheus.DefaultGatherer.Gather))
	}
	admin := observe.New(srv, cfg)
	if os.Getenv(gathererVariable) == "default" {
		prometheus.MustRegister(admin.Collector())
	}
	return admin
}

func programRoutes(srv *server.Server, folder string) (*server.Mux, error) {
	toPrimary, err := server.NewChannel(srv, cluster.ChannelConfig[bool, bool]{Name: "hold", OnPrimary: func(*scheduler.Task, bool) (bool, error) {
		hold(folder, time.Millisecond)
		return true, nil
	}})
	if err != nil {
		return nil, err
	}
	sem, err := semaphore.New(semaphore.Config{Name: "hellos", Limit: 100})
	if err != nil {
		return nil, err
	}
	rate, err := ratelimit.New(ratelimit.Config{Name: "hellos", Rate: 1_000_000})
	if err != nil {
		return nil, err
	}
	topics, err := server.NewTopics(server.TopicsConfig{})
	if err != nil {
		return nil, err
	}
	hellos := promauto.NewCounter(prometheus.CounterOpts{Name: "app_hellos_total", Help: "Greetings.", ConstLabels: prometheus.Labels{"process": "own"}})
	mux := server.NewMux()
	mux.With(server.RateLimit(rate), server.Guard(sem)).Handle("/hello", func(w *server.Response, r *server.Request) error {
		hellos.Inc()
		return w.Text(http.StatusOK, fmt.Sprint(r.Worker().ID(), os.Getpid()))
	})
	mux.Handle("/publish", func(*server.Response, *server.Request) error { return topics.Publish("news", nil) })
	mux.Handle("/hold", func(_ *server.Response, r *server.Request) error {
		nap, err := time.ParseDuration(r.RawQuery())
		[]func(string, time.Duration){holdWorker0, holdWorker1}[r.Worker().ID()](folder, nap)
		return err
	})
	mux.Handle("/hold/primary", func(_ *server.Response, r *server.Request) error {
		return toPrimary.Send(r.Task(), cluster.ToPrimary, true)
	})
	mux.Mount("/pattern", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { server.SetPattern(r, r.FormValue("is")) }))
	mux.Handle("/status/{code}", func(w *server.Response, r *server.Request) error {
		code, err := strconv.Atoi(r.PathValue("code"))
		w.SetStatus(code)
		return err
	})
	mux.Handle("/upstream", func(_ *server.Response, r *server.Request) error {
		_, err := client.Default.Get(r.Task(), "http://"+r.LocalAddr().String()+"/status/200")
		return err
	})
	mux.Handle("/call/{name}", func(w *server.Response, r *server.Request) error {
		if _, err := semaphore.New(semaphore.Config{Name: r.PathValue("name"), Limit: 1}); err != nil {
			return err
		}
		return offloadTo(nil, r.PathValue("name"), func(context.Context) (none struct{}, _ error) { return none, nil })(w, r)
	})
	return mux, nil
}

// These two tell the workers apart in a profile.
func holdWorker0(folder string, nap time.Duration) { hold(folder, nap) }
func holdWorker1(folder string, nap time.Duration) { hold(folder, nap) }

// hold keeps a core busy if nap is 0.
func hold(folder string, nap time.Duration) {
	fmt.Fprintln(os.Stderr, "holding")
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(nap) {
		if _, err := os.Stat(filepath.Join(folder, releaseFile)); err == nil {
			return
		}
	}
}

// checkDatabase stands for one that is opened only where handlers run.
func checkDatabase(srv *server.Server, folder string) func(context.Context) error {
	var outage *string
	if srv.Role().Serves() {
		outage = new(filepath.Join(folder, outageFile))
	}
	return func(context.Context) error {
		if _, err := os.Stat(*outage); err == nil {
			panic("the database is down")
		}
		return nil
	}
}
