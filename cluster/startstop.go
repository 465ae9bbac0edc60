package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
)

// longestStopGrace is how long past the drain timeout hooks and cancelled
// handlers get, before a stop gives up on their worker.
const longestStopGrace = 5 * time.Second

// start returns the function that undoes as much as it got done.
func (c *Cluster) start(ctx context.Context, failed func(error)) (stop func() error, err error) {
	nothing := func() error { return nil }
	if c.cfg, err = c.cfg.withDefaults(); err != nil {
		return nothing, err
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
	stopDealerLoop := c.runDealerLoop()
	dealing := false
	stop = func() error {
		defer stopDealerLoop()
		return c.stop(dealing)
	}
	if err := c.startWorkers(ctx, failed); err != nil {
		closePorts(ports)
		return stop, err
	}
	dealing = true
	result := make(chan error, 1)
	seam.Open(c.dealer.loop.Loop).Deliver(seam.Func(func() { result <- c.dealer.start(ports) }))
	select {
	case err = <-result:
	case <-c.workers[0].ended: // and says why
	}
	return stop, err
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

func (c *Cluster) runDealerLoop() (stop func()) {
	if len(c.workers) == 1 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	c.dealer.loop.Hold()
	go func() {
		defer close(ended)
		_ = c.dealer.loop.Run(ctx) // it always ends by being cancelled
	}()
	return func() {
		cancel()
		<-ended
	}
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
			return fmt.Errorf("stopped while starting: %w", context.Cause(ctx))
		}
	}
	return nil
}

func (c *Cluster) stop(dealing bool) error {
	patience := c.cfg.DrainTimeout + min(c.cfg.DrainTimeout, longestStopGrace)
	giveUp, cancel := context.WithTimeout(context.Background(), max(patience, c.cfg.DrainTimeout))
	defer cancel()

	tellWorkers := func() {
		for _, w := range c.workers {
			w.tellToStop()
		}
	}
	if !dealing || !seam.Open(c.dealer.loop.Loop).Deliver(seam.Func(func() { c.dealer.stop(); tellWorkers() })) {
		tellWorkers()
	}

	var errs []error
	for _, w := range c.workers {
		errs = append(errs, w.join(giveUp))
		for a, ok := w.inbox.take(); ok; a, ok = w.inbox.take() {
			a.drop()
		}
	}
	return errors.Join(errs...)
}

func (w *Worker) join(giveUp context.Context) error {
	select {
	case <-w.ended:
	case <-giveUp.Done():
	}
	select {
	case <-w.ended:
		return w.err
	default:
		w.abandon(ErrDrainTimeout)
		return fmt.Errorf("worker %d: %w, and a handler or hook has still not returned", w.id, ErrDrainTimeout)
	}
}
