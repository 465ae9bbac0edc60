package bench

import (
	"context"
	"errors"
	"time"
)

// Run puts load on a server and blocks until the run is over. It is safe from any goroutine.
//
// It fails at once for a bad cfg, or if its first connection cannot be made; later failures are
// counted in the result. Over UDP it fails if the network reports an error, such as a closed port, before the first reply.
// If ctx ends first, it returns the result so far, marked as interrupted, and no error.
func Run(ctx context.Context, cfg Config) (Result, error) {
	p, err := newPlan(cfg)
	if err != nil {
		return Result{}, err
	}
	result, _, err := p.run(ctx)
	return result, err
}

// run also returns the histogram behind the result's latency.
func (p *plan) run(ctx context.Context) (Result, histogram, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	result, latency, err := p.measure(ctx, abort)
	if unreachable, aborted := errors.AsType[unreachableError](context.Cause(ctx)); aborted {
		return Result{}, histogram{}, unreachable
	}
	return result, latency, err
}

func (p *plan) measure(ctx context.Context, abort context.CancelCauseFunc) (Result, histogram, error) {
	g, err := startWorkers(p, abort)
	defer g.stop()
	if err == nil {
		err = g.connect(ctx)
	}
	if err != nil {
		return Result{}, histogram{}, err
	}
	if p.Warmup > 0 && ctx.Err() == nil {
		newRecording(g, true).follow(ctx)
	}
	if ctx.Err() != nil {
		empty := p.emptyResult(time.Now())
		empty.Interrupted = true
		return empty, newHistogram(), nil
	}

	before := g.usage()
	r := newRecording(g, false)
	r.follow(ctx)
	after := g.usage()
	after.at -= r.afterEnd
	generator := after.since(before)
	workers := g.workers
	g.stop()
	return r.result(workers, generator), r.total.latency, nil
}
