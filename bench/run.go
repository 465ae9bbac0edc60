package bench

import (
	"context"
	"time"
)

// Run puts load on a server and blocks until the run is over. It is safe from any goroutine.
//
// It fails at once for a bad cfg, or if its first connection cannot be made; later failures are
// counted in the result. If ctx ends first, it returns the result so far, marked as interrupted, and no error.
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
	g, err := startWorkers(p)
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
	generator := g.usage().since(before)
	workers := g.workers
	g.stop()
	return r.result(workers, generator), r.total.latency, nil
}
