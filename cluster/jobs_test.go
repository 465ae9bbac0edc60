package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

func TestJobOutlivesItsHookAndTheConnectionsAndEndsBeforeOnStop(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		var tr trace
		begun := make(chan struct{})
		f, ln := serve(r, Config{
			Workers: 1,
			OnStart: func(_ *scheduler.Task, w *Worker) error {
				w.Go(func(t *scheduler.Task) error {
					err := t.Offload(func(ctx context.Context) error {
						close(begun)
						<-ctx.Done()
						return context.Cause(ctx)
					})
					tr.note(w, fmt.Sprint("job ", errors.Is(err, ErrDraining)))
					return err
				})
				return nil
			},
			OnStop: func(_ *scheduler.Task, w *Worker) error {
				tr.note(w, "stop")
				return nil
			},
		}, func(w *Worker, c *reactor.Conn) reactor.Handler {
			h := identify(w, c).(reactor.Funcs)
			h.Close = func(*reactor.Conn, error) { tr.note(w, "closed") }
			return h
		})
		rig.Receive(r, begun)
		client := call(r, ln)
		answer(r, client)
		f.cancel()
		rig.Receive(r, f.workers[0].Draining().Done())
		client.Close()
		r.Must(f.wait())
		expectEqual(r, tr.of(0), "closed", "job true", "stop")
		if strings.Contains(r.Logged(), "failed") {
			r.Error("the cancellation was logged")
		}
	})
}

func TestJobsErrorAndPanicAreLoggedAndDoNotHoldTheStop(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		f, _ := serve(r, Config{Workers: 1, OnStart: func(_ *scheduler.Task, w *Worker) error {
			w.Go(func(t *scheduler.Task) error { return errors.Join(t.Sleep(time.Hour/100), errBoom) })
			w.Go(func(*scheduler.Task) error { panic("bang") })
			return nil
		}}, identify)
		r.AwaitLog("bang")
		r.AwaitLog("worker=0 error=boom")
		r.Must(f.shutDown())
	})
}
