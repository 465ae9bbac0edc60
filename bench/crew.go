package bench

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// crew is a run's workers, as the goroutine that called [Run] sees them.
type crew struct {
	plan    *plan
	epoch   time.Time
	workers []*worker
	spares  []*tally // one for each worker, to swap for its own
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// newCrew's result must be disbanded, even with an error.
func newCrew(p *plan) (*crew, error) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &crew{plan: p, epoch: time.Now(), cancel: cancel}
	for i := range p.Loops {
		w, err := newWorker(ctx, p, i, c.epoch)
		if err != nil {
			return c, err
		}
		if p.Rate > 0 {
			err = w.setAlarm()
		}
		c.workers, c.spares = append(c.workers, w), append(c.spares, newTally())
		if c.running.Go(w.run); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *crew) now() time.Duration { return time.Since(c.epoch) }

// each runs fn on every worker's loop, and waits for all of them.
func (c *crew) each(fn func(i int, w *worker)) {
	var done sync.WaitGroup
	for i, w := range c.workers {
		done.Add(1)
		if err := w.loop.Post(func() { defer done.Done(); fn(i, w) }); err != nil {
			panic(fmt.Sprintf("bench: a loop refused its orders: %v", err))
		}
	}
	done.Wait()
}

// disband ends the loops, after which the workers may be read. Further calls do nothing.
func (c *crew) disband() {
	c.each(func(_ int, w *worker) { w.stop(c.now()) })
	c.cancel()
	c.running.Wait()
	c.workers = nil
}

// connect proves the target with one connection, and then opens the others.
func (c *crew) connect(ctx context.Context) error {
	reports := make(chan opening, len(c.workers))
	c.each(func(i int, w *worker) {
		if i == 0 {
			w.opener.open(w.clients[:1], reports)
		}
	})
	first := receive(ctx, reports)
	switch {
	case ctx.Err() != nil:
		return nil
	case first.err != nil:
		return fmt.Errorf("cannot connect to %s: %w", c.plan.target, first.err)
	}
	c.each(func(_ int, w *worker) {
		if w.address = first.address; !c.plan.single {
			w.opener.open(w.clients, reports)
			return
		}
		if w.clients[0].phase == ready {
			w.clients[0].part(false)
		}
		reports <- opening{}
	})
	for range c.workers {
		receive(ctx, reports)
	}
	return nil
}

func receive(ctx context.Context, reports <-chan opening) (report opening) {
	select {
	case report = <-reports:
	case <-ctx.Done():
	}
	return report
}

// harvest moves the latest outcomes into sum, and returns the mean of the times at which the
// loops gave them up. The loops only swap a pointer, as merging would delay their requests.
func (c *crew) harvest(sum *tally) time.Duration {
	asked, delays := c.now(), make([]time.Duration, len(c.workers))
	c.each(func(i int, w *worker) {
		w.tally, c.spares[i] = c.spares[i], w.tally
		delays[i] = min(c.now(), w.until) - asked
	})
	var delay time.Duration
	for i, full := range c.spares {
		sum.take(full)
		delay += delays[i]
	}
	return asked + delay/time.Duration(len(delays))
}
