//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/compare/internal/load"
	"github.com/rota/rota/bench/compare/internal/proc"
)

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

// generate does a job with the turn's settings. The port is the turn's unless the job has one.
func (t turn) generate(ctx context.Context, generator load.Generator, job load.Job, marks ...func()) (load.Result, error) {
	job.Port, job.TLS, job.Warmup, job.Duration = cmp.Or(job.Port, t.port), t.tls, t.warmUp(), t.options.duration
	if !t.unpinned {
		job.Loops = 1
	}
	return generator(ctx, job, func() {
		for _, mark := range marks {
			mark()
		}
	})
}

// measureJob is generate for a throughput sample.
func (t turn) measureJob(ctx context.Context, generator load.Generator, job load.Job, marks ...func()) (sample, error) {
	serverCPU, originCPU := counter[time.Duration]{read: t.server.CPUTime}, counter[time.Duration]{}
	if len(t.origins) == 1 {
		originCPU.read = t.origins[0].CPUTime
		marks = append(marks, originCPU.mark)
	}
	result, err := t.generate(ctx, generator, job, append(marks, serverCPU.mark)...)
	if err := errors.Join(err, serverCPU.err, originCPU.err); err != nil {
		return nil, err
	}
	result.ClientCPU += originCPU.growth // They share a core.
	return throughputSample(result, serverCPU.growth), nil
}

// measurePerCPU is measureJob for a row in which the generator may not saturate the fastest server.
func (t turn) measurePerCPU(ctx context.Context, job load.Job) (sample, error) {
	measured, err := t.measureJob(ctx, load.Bench, job)
	if err != nil {
		return nil, err
	}
	measured[ratePerCPU] = 1e6 / measured[cpuPerRequest]
	return measured, nil
}

// measureAtOnce runs each job against the turn of the same index, all at the same time.
func measureAtOnce(ctx context.Context, turns []turn, jobs ...load.Job) ([]sample, error) {
	samples := make([]sample, len(jobs))
	group, ctx := errgroup.WithContext(ctx)
	for i, job := range jobs {
		group.Go(func() (err error) {
			samples[i], err = turns[i].measureJob(ctx, load.Bench, job)
			return err
		})
	}
	return samples, group.Wait()
}

// counter finds how much a total grew between its last two marks.
type counter[T ~int64] struct {
	read         func() (T, error)
	last, growth T
	at           time.Time
	span         time.Duration // Between the two.
	err          error
}

func (c *counter[T]) mark() {
	now, err := c.read()
	c.last, c.growth, c.err = now, now-c.last, errors.Join(c.err, err)
	c.at, c.span = time.Now(), time.Since(c.at)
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
