package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rota/rota/internal/base/logqueue"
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
	if c.cfg, err = c.cfg.withDefaults(c.role); err != nil {
		return nothing, err
	}
	for _, ln := range c.listeners {
		if err := ln.check(); err != nil {
			return nothing, fmt.Errorf("listen on %q: %w", ln.address, err)
		}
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
	closeDesk, err := c.openDesk()
	if err != nil {
		return nothing, err
	}
	startServing := c.startLoops
	if c.role == Primary {
		startServing = c.startPrimary
	}
	stopServing, err := startServing(ctx, failed)
	stopControl := func() {}
	if err == nil {
		c.running.Store(true)
		stopControl, err = c.startControl()
	}
	return func() error {
		defer stopControl()
		if c.unready.Store(true); err == nil {
			c.announceStop()
		}
		c.startDraining(ErrDraining)
		return errors.Join(stopServing(), closeDesk())
	}, err
}

// workerStderr carries what a primary copies from its workers' standard error to its own.
var workerStderr = logqueue.NewOutput(os.Stderr)

func (c *Cluster) flushLogs() {
	if c.role == Primary {
		logqueue.Flush(c.cfg.logger(), workerStderr.Logger)
	} else {
		logqueue.Flush(c.cfg.logger())
	}
}

func (c *Cluster) announceStop() {
	c.notify(systemdStopping)
	if c.supervisor != nil {
		c.supervisor.announceStop()
	}
	sleep(c.deadlocked, c.cfg.DrainDelay)
}
