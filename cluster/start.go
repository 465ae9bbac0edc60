package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/cluster/internal/dispatch"
	"github.com/rota/rota/cluster/internal/primary"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

// stopper undoes as much as a start got done, even one that failed.
type stopper = func() error

func nothing() error { return nil }

func interrupted(ctx context.Context) error {
	return fmt.Errorf("stopped while starting: %w", context.Cause(ctx))
}

func (c *Cluster) start(ctx context.Context, failed func(error)) (_ stopper, err error) {
	c.cfg.Loop.Logger, _ = logqueue.Wrap(c.cfg.Loop.Logger) // one queue for all loops, which Start flushes
	logqueue.CatchBrokenPipe()
	c.logIgnoredVariables()
	c.cfg, err = c.cfg.withDefaults(c.role, c.env)
	if err := errors.Join(err, readMemoryBudget()); err != nil {
		return nothing, err
	}
	for _, ln := range c.listeners {
		if err := ln.check(); err != nil {
			return nothing, fmt.Errorf("listen on %q: %w", ln.address, err)
		}
	}
	if err := c.prepareSingletons(); err != nil {
		return nothing, err
	}
	if ctx.Err() != nil {
		return nothing, interrupted(ctx)
	}
	if c.role == WorkerProcess {
		return c.startWorkerProcess(ctx, failed)
	}
	return c.startMain(ctx, failed)
}

// startMain starts the one process that the outside world deals with.
func (c *Cluster) startMain(ctx context.Context, failed func(error)) (stopper, error) {
	c.size.Store(int64(c.cfg.Workers))
	stopDispatcher, err := c.startDispatcher()
	if err != nil {
		return nothing, err
	}
	startServing := c.startLoops
	if c.role == Primary {
		startServing = c.startPrimary
	} else {
		c.surviveHangUps()
		if c.cfg.Supervision.MaxMemory > 0 {
			c.cfg.logger().Warn("MaxMemory works only in process mode, as with " + modeVariable + "=process: it is ignored")
		}
	}
	stopServing, err := startServing(ctx, failed)
	stopControl := func() {}
	if err == nil {
		c.running.Store(true)
		stopControl, err = c.startControl()
	}
	return func() error {
		defer stopControl()
		c.unready.Store(true)
		if err == nil {
			c.announceStop()
		}
		c.startDraining(ErrDraining)
		return errors.Join(stopServing(), stopDispatcher())
	}, err
}

// startDispatcher gives the primary's message handlers a loop of their own, where they cannot hold up accepting.
func (c *Cluster) startDispatcher() (stopper, error) {
	if len(c.channels) == 0 {
		return nothing, nil
	}
	loop, err := reactor.New(c.cfg.Loop)
	if err != nil {
		return nil, err
	}
	abandon, ended := runLoop(loop)
	endIfDone := func() {
		if c.dispatcher.Closed() && c.dispatcher.Idle() {
			abandon()
		}
	}
	c.dispatcher = dispatch.New(loop.Loop, c.handlersFor(nil), endIfDone)
	c.dispatcher.Start() // no message can have reached it, so this need not be on its loop
	return func() error {
		defer abandon()
		tasks.Core(loop.Loop).Deliver(seam.Func(func() {
			c.dispatcher.Close()
			endIfDone()
		}))
		select {
		case <-ended:
			return nil
		case <-time.After(longestStopGrace):
			return fmt.Errorf("%w, and the primary is still handling messages", ErrDrainTimeout)
		}
	}, nil
}

func (c *Cluster) flushLogs() {
	if c.role == Primary {
		logqueue.Flush(c.cfg.logger(), primary.Stderr.Logger)
	} else {
		logqueue.Flush(c.cfg.logger())
	}
}
