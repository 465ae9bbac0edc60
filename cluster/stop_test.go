package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestStopClosesListenersSignalsOnceAndWaitsForConnections(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		signals := make(chan error, 8)
		f, ln := serve(r, Config{Workers: workers}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			return drainer{identify(w, c), func(*reactor.Conn) { signals <- context.Cause(w.Draining()) }}
		})
		clients := crowd(r, ln, 4)
		for _, client := range clients {
			r.Must(f.workers[answer(r, client)].Draining().Err())
		}
		f.cancel()
		for range clients {
			expectIs(r, rig.Receive(r, signals), ErrDraining)
		}
		expectFree(r, ln.Addr())
		settle(r)
		for _, client := range clients {
			answer(r, ask(r, client))
			client.Close()
		}
		r.Must(f.wait())
		expectEqual(r, []int{len(signals), ln.Connections()}, 0, 0)
	})
}

func TestClientsThatWaitAtAStopAreServed(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		if workers == 1 && r.Driver == "portable" {
			r.Skip("this driver accepts on a goroutine, so a sweep can miss the kernel's backlog")
		}
		f, ln := serve(r, Config{Workers: workers}, identify)
		var releases []func()
		for id := range workers {
			releases = append(releases, f.stall(id))
		}
		clients := crowd(r, ln, 100) // more than one batch
		r.Eventually("all are dealt", func() bool { return workers == 1 || ln.Connections() == len(clients) })
		f.cancel()
		rig.Receive(r, f.workers[0].Draining().Done())
		for _, release := range releases {
			release()
		}
		for _, client := range clients {
			answer(r, client)
			client.Close()
		}
		r.Must(f.wait())
	})
}

func TestPanicInOnDrainingCostsOnlyItsConnection(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		onDraining := []func(*reactor.Conn){func(*reactor.Conn) { panic(errBoom) }, (*reactor.Conn).Close}
		f, ln := serve(r, Config{Workers: 1}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			h := drainer{identify(w, c), onDraining[0]}
			onDraining = onDraining[1:]
			return h
		})
		answer(r, call(r, ln))
		spared := call(r, ln)
		answer(r, spared)
		r.Must(f.shutDown())
		r.AwaitLog("boom")
		_, err := spared.Read(make([]byte, 1))
		expectIs(r, err, io.EOF)
	})
}

func TestDialledConnectionsAreSignalledAndFlushed(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		const size = 256 << 10
		totals := make(chan int, workers)
		_, sink := serve(r, Config{Workers: 1}, func(*Worker, *reactor.Conn) reactor.Handler {
			total := 0
			return reactor.Funcs{
				Data:  func(_ *reactor.Conn, p []byte) { total += len(p) },
				Close: func(*reactor.Conn, error) { totals <- total },
			}
		})
		var tr trace
		upstream := NewLocal[*reactor.Conn](nil)
		f, _ := serve(r, Config{
			Workers: workers,
			OnStart: func(t *scheduler.Task, w *Worker) (err error) {
				h := drainer{reactor.Funcs{}, func(*reactor.Conn) { tr.note(w, "draining") }}
				*upstream.Get(w), err = w.Loop().Dial(t.Context(), sink.Addr().String(), h).Await(t)
				return err
			},
			OnStop: func(_ *scheduler.Task, w *Worker) error {
				tr.note(w, "stop")
				_, err := (*upstream.Get(w)).Write(make([]byte, size))
				return err
			},
		}, identify)
		r.Must(f.shutDown())
		for id := range workers {
			expectEqual(r, []int{rig.Receive(r, totals)}, size)
			expectEqual(r, tr.of(id), "draining", "stop")
		}
	})
}

func TestClientThatRedialsDoesNotHoldUpAStop(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		delay := time.Duration(0)
		_, peer := serve(r, Config{Workers: 1}, func(w *Worker, _ *reactor.Conn) reactor.Handler {
			delay += 20 * time.Millisecond // so that one has redialled before the other has closed
			mine := delay
			return reactor.Funcs{End: func(c *reactor.Conn) { w.Loop().SetTimeout(mine, c.Close) }}
		})
		f, _ := serve(r, Config{Workers: 1, OnStart: func(_ *scheduler.Task, w *Worker) error {
			var dial func(*reactor.Conn, error)
			dial = func(*reactor.Conn, error) {
				w.Loop().Dial(context.Background(), peer.Addr().String(), reactor.Funcs{Close: dial})
			}
			dial(nil, nil)
			dial(nil, nil)
			return nil
		}}, identify)
		settle(r)
		r.Must(f.shutDown())
	})
}

func TestStopCancelsRemainingTasks(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var slept error
		f, _ := serve(r, Config{Workers: 1, DrainTimeout: math.MaxInt64, OnStart: func(t *scheduler.Task, _ *Worker) error {
			scheduler.Go(context.Background(), t.Loop(), func(t *scheduler.Task) (int, error) {
				slept = t.Sleep(time.Hour)
				return 0, nil
			})
			return nil
		}}, identify)
		r.Must(f.shutDown())
		expectIs(r, slept, ErrDraining)
	})
}

func TestDrainTimeoutAbortsWhatIsLeft(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var tr trace
		reasons := make(chan error, 1)
		cfg := Config{Workers: workers, DrainTimeout: 20 * time.Millisecond, OnStop: tr.hook("stop")}
		f, ln := serve(r, cfg, func(w *Worker, c *reactor.Conn) reactor.Handler {
			h := identify(w, c).(reactor.Funcs)
			h.Close = func(_ *reactor.Conn, err error) { reasons <- err }
			return h
		})
		server := answer(r, call(r, ln))
		err := f.shutDown()
		expectIs(r, err, ErrDrainTimeout)
		expectMention(r, err, "aborted")
		expectIs(r, rig.Receive(r, reasons), ErrDrainTimeout)
		expectEqual(r, tr.of(server), "stop")
	})
}

func TestStuckLoopDoesNotHangWait(t *testing.T) {
	sizes(t, simulated, func(r *rig.Rig, workers int) {
		f, ln := serve(r, Config{Workers: workers}, identify)
		answer(r, call(r, ln))
		release := f.stall(0)
		call(r, ln).Close()
		err := f.shutDown()
		expectIs(r, err, ErrDrainTimeout)
		expectMention(r, err, "worker 0")
		expectIs(r, context.Cause(f.workers[0].Draining()), ErrDraining)
		release()
		rig.Receive(r, f.workers[0].ended)
		expectFree(r, ln.Addr())
	})
}

func TestStuckLoggerHoldsUpNeitherTheAcceptorNorWait(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		unread, log := io.Pipe()
		defer unread.Close()
		cfg := Config{Workers: 2, MaxConnections: 1, Loop: reactor.Config{Logger: slog.New(slog.NewTextHandler(log, nil))}}
		f, ln := serve(r, cfg, identify)
		client := call(r, ln)
		answer(r, client)
		settle(r) // it has logged that it is at the limit
		client.Close()
		client = call(r, ln)
		answer(r, client)
		client.Close()
		r.Must(f.shutDown())
		unread.Close()
		settle(r)
	})
}

func TestGoexitInACallbackStopsTheCluster(t *testing.T) {
	eachSize(t, func(r *rig.Rig, workers int) {
		var tr trace
		f, ln := serve(r, Config{Workers: workers, OnStop: tr.hook("stop")}, identify)
		client := call(r, ln)
		dead := answer(r, client)
		r.Must(f.workers[dead].Loop().Post(runtime.Goexit))
		expectMention(r, f.wait(), fmt.Sprint("worker ", dead), "Goexit")
		if _, err := client.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
			r.Error("the dead worker's connection was left open")
		}
		r.AwaitLog("loop died")
		for id := range workers {
			if id != dead {
				expectEqual(r, tr.of(id), "stop")
			}
		}
		expectFree(r, ln.Addr())
	})
}
