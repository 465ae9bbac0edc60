package ratelimit

// With a Store, the instance's own bucket mirrors the one that all instances share, and is never
// emptier than that. A call takes from it first. So a flood is refused without asking the store,
// and if the store gives no answer, the instance's own decision stands.

import (
	"context"
	"time"

	"github.com/rota/rota/internal/base/keyhash"
	"github.com/rota/rota/internal/base/ratestore"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// Store keeps rates for several instances of a service. Package redis provides one.
// While it does not answer, each instance allows the whole rate by itself.
type Store struct {
	storeHidden //nolint:unused // reached through package seam
}

type storeHidden = seam.Hidden[ratestore.Store] //nolint:unused // reached through package seam

// remote is one rate in a Store.
type remote struct {
	store ratestore.Store
	rate  ratestore.Rate
	meter *metrics.RateMeter
}

// join has the buckets kept in store too, unless that is nil or the zero value.
func (s *buckets) join(store *Store, maxKeys int) {
	if store != nil && *seam.Open(store) != nil {
		s.remote = &remote{*seam.Open(store), ratestore.Rate{Name: s.name, MaxKeys: maxKeys}, s.meter}
	}
}

// confirm asks the store for the weight that mirror has just given. It returns 0, or how long the call has to wait.
func (r *remote) confirm(c caller, in *table, mirror *bucket, key keyhash.Digest, p pace, weight int) (time.Duration, error) {
	charge := ratestore.Charge{Rate: r.rate, Key: key, Cost: p.cost(weight), Depth: p.depth()}
	owner, asked := mirror.key.Load(), time.Now()
	answer, err := c.ask(r.store, charge)
	if err != nil {
		return 0, err
	}
	if answer == (ratestore.Answer{}) {
		r.meter.Fallbacks.Add(1)
		return 0, nil
	}
	var refund, wait time.Duration
	if answer.Refused {
		refund, wait = charge.Cost, max(answer.Debt+charge.Cost-charge.Depth, 1)
	}
	if mirror.key.Load() == owner {
		// The debt is counted from the question, so that the answer's delay cannot overstate it.
		in.correct(mirror, refund, asked.Add(answer.Debt))
	}
	return wait, nil
}

// caller is a task, or else a goroutine's context.
type caller struct {
	task *scheduler.Task
	ctx  context.Context
}

// ask waits for the store's answer. It fails only if the caller is cancelled.
func (c caller) ask(store ratestore.Store, charge ratestore.Charge) (ratestore.Answer, error) {
	if c.task != nil {
		answered, settle := scheduler.NewFuture[ratestore.Answer](c.task.Loop())
		store.Take(charge, func(a ratestore.Answer) { settle(a, nil) })
		return answered.Await(c.task)
	}
	answered := make(chan ratestore.Answer, 1)
	store.Take(charge, func(a ratestore.Answer) { answered <- a })
	select {
	case a := <-answered:
		return a, nil
	case <-c.ctx.Done():
		return ratestore.Answer{}, c.ctx.Err()
	}
}
