package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// Hooks and cancelled handlers get the drain timeout over again, within these
// bounds, before a stop gives up on their worker.
const (
	shortestStopGrace = time.Second
	longestStopGrace  = 5 * time.Second
)

// start returns the function that undoes as much as it got done.
func (c *Cluster) start(ctx context.Context, failed func(error)) (stop func() error, err error) {
	nothing := func() error { return nil }
	if c.cfg, err = c.cfg.withDefaults(); err != nil {
		return nothing, err
	}
	if ctx.Err() != nil {
		return nothing, interrupted(ctx)
	}
	loops, err := c.makeLoops()
	var ports []driver.Port
	if err == nil {
		ports, err = c.bind(loops[0])
	}
	if err != nil {
		closePorts(ports)
		for _, unused := range loops {
			_ = unused.Run(context.Background()) // an empty loop only releases its descriptors
		}
		return nothing, err
	}

	for id, loop := range loops[:c.cfg.Workers] {
		c.workers = append(c.workers, newWorker(c, id, loop))
	}
	c.dealer.loop, c.dealer.workers, c.dealer.listeners = loops[len(loops)-1], c.workers, c.listeners
	c.runDealerLoop()
	dealing := false
	if err = c.startWorkers(ctx, failed); err == nil {
		dealing, err = c.startDealer(ctx, ports)
	}
	if !dealing {
		closePorts(ports)
	}
	return func() error { return c.stop(dealing) }, err
}

func interrupted(ctx context.Context) error {
	return fmt.Errorf("stopped while starting: %w", context.Cause(ctx))
}

// makeLoops puts the dealer's last. A lone worker accepts for itself: nobody else could serve.
func (c *Cluster) makeLoops() (loops []*reactor.Loop, err error) {
	count := c.cfg.Workers
	if count > 1 {
		count++
	}
	for range count {
		loop, err := reactor.New(c.cfg.Loop)
		if err != nil {
			return loops, err
		}
		loops = append(loops, loop)
	}
	return loops, nil
}

func (c *Cluster) bind(loop *reactor.Loop) (ports []driver.Port, err error) {
	for _, ln := range c.listeners {
		if ln.open == nil {
			return ports, fmt.Errorf("listen on %q: the function that opens connections is nil", ln.address)
		}
		if ln.problem != nil {
			return ports, fmt.Errorf("listen on %q: %w", ln.address, ln.problem)
		}
		port, err := seam.Open(loop).Bind(ln.address)
		if err != nil {
			return ports, err
		}
		ports = append(ports, port)
		ln.bound.Store(new(port.Addr()))
	}
	return ports, nil
}

func closePorts(ports []driver.Port) {
	for _, port := range ports {
		port.Close()
	}
}

// lone reports whether the only worker's loop is also the dealer's.
func (c *Cluster) lone() bool { return len(c.workers) == 1 }

func (c *Cluster) runDealerLoop() {
	if c.lone() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	c.dealer.abandon, c.dealer.ended = cancel, make(chan struct{})
	c.dealer.loop.Hold()
	go func() {
		defer close(c.dealer.ended)
		_ = c.dealer.loop.Run(ctx) // it always ends by being cancelled
	}()
}

func (c *Cluster) startWorkers(ctx context.Context, failed func(error)) error {
	started := make(chan error, len(c.workers))
	for _, w := range c.workers {
		var loopCtx context.Context
		loopCtx, w.abandon = context.WithCancelCause(context.Background())
		go w.run(loopCtx, ctx, c.cfg, started, failed)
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

// startDealer reports whether the dealer took over the ports. A lone worker's
// loop may be stuck or dead by now, so they go to whichever side claims them first.
func (c *Cluster) startDealer(ctx context.Context, ports []driver.Port) (taken bool, err error) {
	var claimed atomic.Bool
	result := make(chan error, 1)
	seam.Open(c.dealer.loop.Loop).Deliver(seam.Func(func() {
		if ctx.Err() == nil && !claimed.Swap(true) {
			result <- c.dealer.start(ports)
		}
	}))
	select {
	case err := <-result:
		return true, err
	case <-ctx.Done():
		return claimed.Swap(true), interrupted(ctx)
	}
}

// stopDealer returns once nothing more will be dealt, or reports that the dealer is stuck, as in a logger.
func (c *Cluster) stopDealer(giveUp context.Context) (stuck bool) {
	stopped := make(chan struct{})
	queued := seam.Open(c.dealer.loop.Loop).Deliver(seam.Func(func() {
		defer close(stopped)
		c.dealer.stop()
	}))
	// A lone worker hears of the stop after this anyway, and may be blocked until Draining ends.
	if !queued || c.lone() {
		return false
	}
	select {
	case <-stopped:
		return false
	case <-giveUp.Done():
		return true
	}
}

func (c *Cluster) stop(dealing bool) error {
	patience := c.cfg.DrainTimeout + min(max(c.cfg.DrainTimeout, shortestStopGrace), longestStopGrace)
	giveUp, cancel := context.WithTimeout(context.Background(), max(patience, c.cfg.DrainTimeout)) // the sum can overflow
	defer cancel()

	stuck := dealing && c.stopDealer(giveUp)
	for _, w := range c.workers {
		w.tellToStop()
	}

	var errs []error
	for _, w := range c.workers {
		errs = append(errs, w.join(giveUp))
		for a, ok := w.inbox.take(); ok; a, ok = w.inbox.take() {
			a.drop()
		}
	}
	if !c.lone() {
		if c.dealer.abandon(); stuck {
			errs = append(errs, fmt.Errorf("%w, and the acceptor has still not stopped", ErrDrainTimeout))
		} else {
			<-c.dealer.ended
		}
	}
	return errors.Join(errs...)
}

func (w *Worker) join(giveUp context.Context) error {
	select {
	case <-w.ended:
	case <-giveUp.Done():
	}
	if w.gone() {
		return w.err
	}
	w.abandon(ErrDrainTimeout)
	return fmt.Errorf("worker %d: %w, and a handler or hook has still not returned", w.id, ErrDrainTimeout)
}
