//go:build linux

package main

import (
	"context"
	"time"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/proc"
)

// withClient gives measure a client that lasts for the turn.
func withClient(measure func(context.Context, turn, *load.Client) (sample, error)) func(context.Context, turn) (sample, error) {
	return func(ctx context.Context, t turn) (sample, error) {
		client, err := load.NewClient()
		if err != nil {
			return nil, err
		}
		defer client.Close()
		return measure(ctx, t, client)
	}
}

const (
	warmUp         = 250 * time.Millisecond // Grows heaps and pools before the clock starts.
	clusterWarmUp  = 6 * time.Second        // Its primary has to be compiled too, and all of it starts far slower.
	compilerWarmUp = time.Second
)

// warmUp is cut down for short turns.
func (t turn) warmUp() time.Duration {
	switch c := t.contestant; {
	case c.compiles && c.workers > 1:
		return min(clusterWarmUp, 12*t.options.duration)
	case c.compiles:
		return min(compilerWarmUp, 4*t.options.duration)
	}
	return min(warmUp, t.options.duration)
}

// warm gives the client its jobs, and warms the server up with them.
func (t turn) warm(ctx context.Context, client *load.Client, jobs ...load.Job) error {
	for _, job := range jobs {
		if err := client.Add(ctx, job); err != nil {
			return err
		}
	}
	_, err := client.Run(ctx, t.warmUp())
	return err
}

// runClient runs the client's jobs for the length of a turn.
func (t turn) runClient(ctx context.Context, client *load.Client) (results []load.Result, serverCPU time.Duration, err error) {
	serverCPU, err = cpuDuring(t.server, func() (err error) {
		results, err = client.Run(ctx, t.options.duration)
		return err
	})
	return results, serverCPU, err
}

// cpuDuring returns the CPU time that a process used during work.
func cpuDuring(process *proc.Server, work func() error) (time.Duration, error) {
	before, err := process.CPUTime()
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := process.CPUTime()
	return after - before, err
}
