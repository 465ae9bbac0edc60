package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/rota/rota/internal/seam"
)

// Cluster is a set of listeners and the workers that serve them. It runs once.
type Cluster struct {
	clusterDoor //nolint:unused // reached through seam.Open

	cfg         Config
	listeners   []*Listener
	workers     []*Worker
	dealer      dealer
	connections atomic.Int64

	started atomic.Bool
	ended   chan struct{}
	err     error // readable once ended is closed
}

// New returns a cluster with no listeners. Start reports what is wrong with cfg.
func New(cfg Config) *Cluster {
	c := &Cluster{cfg: cfg, ended: make(chan struct{})}
	*seam.Open(c) = clusterPlumbing{c}
	return c
}

// Run is Start, then Wait.
func (c *Cluster) Run(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	return c.Wait()
}

// Start binds the listeners, starts the workers, and returns once they serve.
// When ctx ends, the cluster stops gracefully. If Start fails, nothing is left running.
func (c *Cluster) Start(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("the server was already started")
	}
	ctx, fail := context.WithCancelCause(ctx)
	stop, err := c.start(ctx, func(err error) { fail(err) })
	finish := func(startErr error) {
		c.err = errors.Join(startErr, stop())
		fail(nil)
		close(c.ended)
	}
	if err != nil {
		finish(err)
		return c.err
	}
	context.AfterFunc(ctx, func() { finish(nil) })
	return nil
}

// Wait blocks until a started cluster has stopped. It returns nil after a clean
// stop, and an error that matches [ErrDrainTimeout] if connections had to be
// aborted or a worker never came back. It is safe from any goroutine but a worker's.
func (c *Cluster) Wait() error {
	if !c.started.Load() {
		return errors.New("the server was not started")
	}
	<-c.ended
	return c.err
}

// Workers returns the workers, by ID. It is safe from any goroutine once
// Start has returned, and from hooks and handlers.
func (c *Cluster) Workers() []*Worker { return append([]*Worker(nil), c.workers...) }
