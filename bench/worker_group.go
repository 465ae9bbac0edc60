package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// workerGroup is a run's workers, as the goroutine that called [Run] sees them.
type workerGroup struct {
	plan    *plan
	epoch   time.Time
	workers []*worker
	spares  []*tally // an empty one for each worker, which collect swaps for its full one
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// contact stands in for a first connection in UDP, where only a datagram can show that a port is closed.
type contact struct {
	heard atomic.Bool // some loop has had a reply
	abort context.CancelCauseFunc
}

// startWorkers returns a group that the caller must stop, even with an error. A loop calls abort to fail the run.
func startWorkers(p *plan, abort context.CancelCauseFunc) (*workerGroup, error) {
	ctx, cancel := context.WithCancel(context.Background())
	g := &workerGroup{plan: p, epoch: time.Now(), cancel: cancel}
	shared := &contact{abort: abort}
	for i := range p.Loops {
		w, err := newWorker(ctx, p, i, g.epoch, shared)
		if err != nil {
			return g, err
		}
		if p.Rate > 0 {
			err = w.setAlarm()
		}
		g.workers, g.spares = append(g.workers, w), append(g.spares, newTally())
		g.running.Go(w.run)
		if err != nil {
			return g, err
		}
	}
	return g, nil
}

func (g *workerGroup) now() time.Duration { return time.Since(g.epoch) }

// each runs fn on every worker's loop, and waits for all of them.
func (g *workerGroup) each(fn func(i int, w *worker)) {
	var done sync.WaitGroup
	for i, w := range g.workers {
		done.Add(1)
		if err := w.loop.Post(func() { defer done.Done(); fn(i, w) }); err != nil {
			panic(fmt.Sprintf("bench: a loop refused a callback: %v", err))
		}
	}
	done.Wait()
}

// stop ends the loops, after which the workers may be read. Further calls do nothing.
func (g *workerGroup) stop() {
	g.each(func(_ int, w *worker) { w.stop(g.now()) })
	g.cancel()
	g.running.Wait()
	g.workers = nil
}

// connect tries one connection first, to fail early, and then opens the others.
func (g *workerGroup) connect(ctx context.Context) error {
	reports := make(chan opening, len(g.workers))
	g.each(func(i int, w *worker) {
		if i == 0 {
			w.opener.open(w.clients[:1], reports)
		}
	})
	first := receive(ctx, reports)
	switch {
	case ctx.Err() != nil:
		return nil
	case first.err != nil:
		return fmt.Errorf("cannot connect to %s: %w", g.plan.target, first.err)
	}
	g.each(func(_ int, w *worker) {
		w.address = first.address
		if !g.plan.single {
			w.opener.open(w.clients, reports)
			return
		}
		if w.clients[0].phase == ready {
			w.clients[0].closeGracefully(false)
		}
		reports <- opening{}
	})
	for range g.workers {
		receive(ctx, reports)
	}
	return nil
}

// awaitDatagrams waits, after a stage, until those still in flight have been answered or are lost. That takes about one Timeout at most.
func (g *workerGroup) awaitDatagrams(ctx context.Context) {
	settled := make(chan struct{}, len(g.workers))
	g.each(func(_ int, w *worker) {
		w.settled = settled
		w.reportIfSettled()
	})
	for range g.workers {
		receive(ctx, settled)
	}
}

func receive[T any](ctx context.Context, reports <-chan T) (report T) {
	select {
	case report = <-reports:
	case <-ctx.Done():
	}
	return report
}

// collect moves the latest outcomes into sum, and returns the mean of the times at which the
// loops handed them over. The loops only swap a pointer, as merging would delay their requests.
func (g *workerGroup) collect(sum *tally) time.Duration {
	asked, delays := g.now(), make([]time.Duration, len(g.workers))
	g.each(func(i int, w *worker) {
		w.tally, g.spares[i] = g.spares[i], w.tally
		delays[i] = min(g.now(), w.until) - asked
	})
	var delay time.Duration
	for i, full := range g.spares {
		sum.take(full)
		delay += delays[i]
	}
	return asked + delay/time.Duration(len(delays))
}
