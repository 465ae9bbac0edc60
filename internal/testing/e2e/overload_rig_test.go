package e2e

// This file has the service and the open loads of the overload tests. On the virtual clock, a sleep that holds the loop stands for computing.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

const (
	// Every heavy route can serve capacity requests a second.
	jobTime  = 10 * time.Millisecond
	capacity = float64(time.Second / jobTime)
	// The dependency serves dependencySlots calls at a time.
	dependencySlots = 10
	giveUpAfter     = time.Second
)

type loadedSite struct {
	*rig.Rig
	address net.Addr
	seed    uint64
	began   time.Time
	clients sync.WaitGroup
}

func computes(*server.Response, *server.Request) error {
	time.Sleep(jobTime)
	return nil
}

func awaitsThenComputes(wait time.Duration) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		if err := r.Task().Sleep(wait); err != nil {
			return err
		}
		return computes(w, r)
	}
}

func computesInSlices(_ *server.Response, r *server.Request) error {
	const steps = 20
	for range steps {
		if err := r.Task().Checkpoint(); err != nil {
			return err
		}
		time.Sleep(jobTime / steps)
	}
	return nil
}

func newDependency() func(context.Context) error {
	slots := make(chan struct{}, dependencySlots)
	return func(ctx context.Context) error {
		select {
		case slots <- struct{}{}:
			time.Sleep(dependencySlots * jobTime)
			<-slots
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func loadedRoutes(r *rig.Rig) *server.Mux {
	pool, err := scheduler.NewPool(scheduler.PoolConfig{Name: "overload", Size: 2})
	r.Must(err)
	mux, dependency := server.NewMux(), newDependency()
	for _, group := range []string{"", "/other"} {
		mux.Handle(group+"/computes", computes)
		mux.Handle(group+"/awaits", awaitsThenComputes(5*time.Millisecond))
		mux.Handle(group+"/awaits-long", awaitsThenComputes(300*time.Millisecond))
		mux.Handle(group+"/slices", computesInSlices)
		mux.Handle(group+"/pool", func(_ *server.Response, r *server.Request) error {
			_, err := scheduler.OffloadTo(r.Task(), pool, func(context.Context) (bool, error) { time.Sleep(2 * jobTime); return true, nil })
			return err
		})
	}
	mux.Handle("/dependency", func(_ *server.Response, r *server.Request) error { return r.Task().Offload(dependency) })
	mux.Mount("/std-dependency", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = dependency(r.Context()) }))
	mux.Handle("/cheap", func(*server.Response, *server.Request) error { return nil })
	mux.Handle("/stall", func(*server.Response, *server.Request) error { time.Sleep(2 * time.Second); return nil })
	mux.Handle("/poll", func(_ *server.Response, r *server.Request) error {
		wait, _ := time.ParseDuration(r.Query().Get("for")) // or it answers at once
		return r.Task().Sleep(wait)
	})
	mux.Handle("/mounted/", func(w *server.Response, r *server.Request) error {
		if r.Path() == "/mounted/cheap" {
			return nil
		}
		return awaitsThenComputes(5*time.Millisecond)(w, r)
	})
	return mux
}

// underLoad runs test on a server of one worker.
func underLoad(t *testing.T, cfg server.Config, test func(*loadedSite)) {
	t.Helper()
	for seed, end := rig.Seed(t), time.Now().Add(*simulateFor/20); !t.Failed(); seed++ {
		rig.Simulate(t, seed, sim.Faults{Delay: 0.1, MaxDelay: time.Millisecond}, func(r *rig.Rig) {
			cfg.Mode, cfg.Workers, cfg.Driver, cfg.Logger = cluster.WorkerMode, 1, reactor.Driver(r.Driver), r.Logger
			srv := server.New(cfg)
			ln := srv.HTTP("127.0.0.1:0", loadedRoutes(r))
			ctx, stop := context.WithCancel(context.Background())
			r.Must(srv.Start(ctx))
			defer func() { stop(); r.Must(srv.Wait()) }()
			test(&loadedSite{Rig: r, address: ln.Addr(), seed: seed, began: time.Now()})
		})
		if time.Now().After(end) {
			return
		}
	}
}

// offer is requests that arrive at random, whatever becomes of the others.
type offer struct {
	path        string
	paths       func(*rand.Rand) string // in place of path
	rate        float64                 // in a second
	from, until time.Duration
	patience    time.Duration // by default, giveUpAfter
	halfClose   bool
	reset       bool // a client gives up with a reset
}

// outcomes is what became of an offer's requests. It is complete once the site's clients have been waited for.
type outcomes struct {
	mu                   sync.Mutex
	served, shed, gaveUp int
	lastFailure          time.Duration // when the last request was sent that was not served
}

func (o *outcomes) String() string {
	return fmt.Sprintf("%d served, %d shed, %d given up", o.served, o.shed, o.gaveUp)
}

func (o *outcomes) share() float64 { return float64(o.served) / float64(o.served+o.shed+o.gaveUp) }

func (s *loadedSite) offer(load offer) *outcomes {
	s.seed += 1 << 32
	random, result := rand.New(rand.NewPCG(s.seed, 2)), new(outcomes)
	if load.patience == 0 {
		load.patience = giveUpAfter
	}
	s.clients.Go(func() {
		for at := load.from; at < load.until; at += time.Duration(random.ExpFloat64() / load.rate * float64(time.Second)) {
			time.Sleep(at - time.Since(s.began))
			one := load
			if load.paths != nil {
				one.path = load.paths(random)
			}
			s.clients.Go(func() { s.ask(one, result) })
		}
	})
	return result
}

func (s *loadedSite) ask(load offer, result *outcomes) {
	sent := time.Since(s.began)
	conn, err := s.Connect(s.address)
	if err != nil {
		s.Error(err)
		return
	}
	defer conn.Close()
	err = conn.SetDeadline(time.Now().Add(load.patience))
	_, writeErr := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: rota\r\n\r\n", load.path)
	if load.halfClose {
		err = errors.Join(err, conn.CloseWrite())
	}
	reply, readErr := http.ReadResponse(bufio.NewReaderSize(conn, 256), nil)
	if readErr == nil {
		defer reply.Body.Close()
	}
	result.mu.Lock()
	defer result.mu.Unlock()
	switch err = errors.Join(err, writeErr, readErr); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		result.gaveUp++
		if load.reset {
			s.Reset(conn)
		}
	case err != nil:
		s.Errorf("%s: %v", load.path, err)
	case reply.StatusCode == http.StatusOK:
		result.served++
		return
	case reply.StatusCode == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != "":
		result.shed++
	default:
		s.Errorf("%s was answered with %s", load.path, reply.Status)
	}
	result.lastFailure = max(result.lastFailure, sent)
}

func (s *loadedSite) wantAllServed(what string, o *outcomes) {
	s.Helper()
	if o.share() != 1 {
		s.Errorf("%s: %v", what, o)
	}
}

// wantGoodput takes a share of the capacity, for a load that lasted for d.
func (s *loadedSite) wantGoodput(least float64, d time.Duration, loads ...*outcomes) {
	s.Helper()
	var goodput float64
	for _, o := range loads {
		goodput += float64(o.served) / capacity / d.Seconds()
	}
	if goodput < least {
		s.Errorf("the goodput is %.0f%% of capacity, want %.0f%%: %v", 100*goodput, 100*least, loads)
	}
	if *simulateFor == 0 {
		s.Logf("goodput %.0f%%: %v", 100*goodput, loads)
	}
}
