package cluster

// This file starts and stops the workers and acceptLoops of one process.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor"
)

// Hooks and cancelled handlers get the drain timeout over again, within these
// bounds, before a stop gives up on their worker.
const (
	shortestStopGrace = time.Second
	longestStopGrace  = 5 * time.Second
)

func (c *Cluster) startLoops(ctx context.Context, failed func(error)) (stopper, error) {
	err := c.makeLoops()
	if err == nil {
		err = c.bind()
	}
	if err != nil {
		c.discardLoops()
		return nothing, err
	}
	return c.stopLoops, c.runLoops(ctx, failed)
}

// makeLoops puts the common acceptLoop first. A lone worker accepts for itself: nobody else could serve.
func (c *Cluster) makeLoops() error {
	for id := range c.cfg.Workers {
		loop, err := reactor.New(c.cfg.Loop)
		if err != nil {
			return err
		}
		w := newWorker(c, id, loop)
		c.workers, c.lockStates[w] = append(c.workers, w), newLockState()
	}
	if len(c.workers) == 1 {
		c.addAcceptLoop(c.workers[0].loop, c.workers...)
		return nil
	}
	loop, err := reactor.New(c.cfg.Loop)
	if err != nil {
		return err
	}
	c.addAcceptLoop(loop, c.workers...)
	for _, w := range c.workers {
		w.transfer = loopTransfer{source: loopTarget{w, c.acceptLoops[0]}}
	}
	if c.cfg.Policy == Kernel {
		for _, w := range c.workers {
			c.addAcceptLoop(w.loop, w)
		}
	}
	return nil
}

// discardLoops releases those that never ran.
func (c *Cluster) discardLoops() {
	ended, end := context.WithCancel(context.Background())
	end()
	for _, a := range c.acceptLoops {
		a.closeUnused()
		if !a.onWorker() {
			_ = a.loop.Run(ended)
		}
	}
	for _, w := range c.workers {
		_ = w.loop.Run(ended)
	}
	c.workers, c.acceptLoops = nil, nil
}

func (c *Cluster) bind() error {
	common, network := c.acceptLoops[0], seam.Open(c.acceptLoops[0].loop).Network()
	sharing := driver.Unshared
	if len(c.acceptLoops) > 1 {
		sharing = driver.FirstShared
	}
	for _, ln := range c.listeners {
		if ln.serveUDP != nil {
			if err := c.bindUDP(ln, network); err != nil {
				return err
			}
			continue
		}
		port, err := driver.Listen(network, ln.address, sharing)
		if err != nil {
			return err
		}
		ln.bound.Store(new(port.Addr()))
		if !driver.Shared(port) {
			common.unused = append(common.unused, binding{ln, port})
			continue
		}
		for i, a := range c.acceptLoops[1:] {
			if i > 0 {
				if port, err = network.Listen(driver.Sibling(port, ln.family())); err != nil {
					return err
				}
			}
			a.unused = append(a.unused, binding{ln, port})
		}
	}
	return nil
}

func (a *acceptLoop) closeUnused() {
	for _, b := range a.unused {
		b.port.Close()
	}
}

func (c *Cluster) runLoops(ctx context.Context, failed func(error)) error {
	c.loopsMade.Store(true)
	if a := c.acceptLoops[0]; !a.onWorker() {
		a.abandon, a.ended = runLoop(a.loop)
	}
	err := c.startWorkers(ctx, failed)
	for _, a := range c.acceptLoops {
		if err == nil {
			err = a.takePorts(ctx)
		}
		if !a.started {
			a.closeUnused()
		}
	}
	if err == nil {
		for _, w := range c.workers {
			w.post(w.startUDP)
		}
	}
	return err
}

// runLoop runs a loop that is no worker's, until it is abandoned.
func runLoop(loop *reactor.Loop) (abandon func(), ended chan struct{}) {
	ctx, abandon := context.WithCancel(context.Background())
	ended = make(chan struct{})
	loop.Hold()
	go func() {
		defer close(ended)
		_ = loop.Run(ctx) // it always ends by being cancelled
	}()
	return abandon, ended
}

func (c *Cluster) startWorkers(ctx context.Context, failed func(error)) error {
	started := make(chan error, len(c.workers))
	for _, w := range c.workers {
		var loopCtx context.Context
		loopCtx, w.abandon = context.WithCancelCause(context.Background())
		go w.run(loopCtx, ctx, started, failed)
	}
	for range c.workers {
		select {
		case err := <-started:
			if err != nil {
				failed(err) // ends the other workers' hooks
				return err
			}
		case <-ctx.Done():
			return interrupted(ctx)
		}
	}
	return nil
}

// takePorts starts the acceptLoop. A worker's loop may be stuck or dead
// by now, so the ports go to whichever side claims them first.
func (a *acceptLoop) takePorts(ctx context.Context) (err error) {
	var claimed atomic.Bool
	result := make(chan error, 1)
	a.post(func() {
		if ctx.Err() == nil && !claimed.Swap(true) {
			result <- a.start()
		}
	})
	select {
	case err = <-result:
		a.started = true
	case <-ctx.Done():
		a.started, err = claimed.Swap(true), interrupted(ctx)
	}
	return err
}

// halt returns once nothing more will be assigned, or reports that the acceptLoop is stuck.
func (a *acceptLoop) halt(giveUp context.Context) (stuck bool) {
	stopped := make(chan struct{})
	queued := a.started && a.post(func() {
		defer close(stopped)
		a.stop()
	})
	// Its own worker hears of the stop after this anyway, and may be blocked until Draining ends.
	if !queued || a.onWorker() {
		return false
	}
	select {
	case <-stopped:
		return false
	case <-giveUp.Done():
		return true
	}
}

func (c *Cluster) longestDrain() time.Duration {
	longest := c.cfg.DrainTimeout
	for _, ln := range c.listeners {
		longest = max(longest, ln.drainTimeout())
	}
	return longest
}

// stopTimeout is the longest that stopping the loops can take.
func (c *Cluster) stopTimeout() time.Duration {
	const ages = math.MaxInt64 / 4 // leaves room for sums
	return min(c.longestDrain(), ages) + min(max(c.cfg.DrainTimeout, shortestStopGrace), longestStopGrace)
}

func (c *Cluster) stopLoops() error {
	giveUp, cancel := context.WithTimeout(context.Background(), c.stopTimeout())
	defer cancel()
	go c.hurryAfterDeadlock(giveUp, cancel)

	stuck := false
	for _, a := range c.acceptLoops {
		stuck = a.halt(giveUp) || stuck
	}
	for _, w := range c.workers {
		w.requestStop()
	}
	errs := c.joinWorkers(giveUp)
	if a := c.acceptLoops[0]; !a.onWorker() {
		a.abandon()
		if stuck {
			return errors.Join(errs, fmt.Errorf("%w, and the acceptor has still not stopped", ErrDrainTimeout))
		}
		<-a.ended
	}
	return errs
}

func (c *Cluster) joinWorkers(giveUp context.Context) error {
	var errs []error
	for _, w := range c.workers {
		errs = append(errs, w.join(giveUp))
		for a, ok := w.inbox.Take(); ok; a, ok = w.inbox.Take() {
			a.Close()
		}
	}
	return errors.Join(errs...)
}

func (w *Worker) join(giveUp context.Context) error {
	select {
	case <-w.ended:
	case <-w.locks().deadlocked.Done():
	case <-giveUp.Done():
	}
	if err := context.Cause(w.locks().deadlocked); err != nil {
		w.abandon(err) // in case it ever gets its lock
		return err
	}
	if w.gone() {
		return w.err
	}
	w.abandon(ErrDrainTimeout)
	return fmt.Errorf("worker %d: %w, and a handler or hook has still not returned", w.id, ErrDrainTimeout)
}
