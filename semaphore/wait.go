package semaphore

import (
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// claimer makes a claim at one gate; see gate.claim.
type claimer func(weight int, mayWait bool) (*Permit, error)

// outcome reports how a queued claim was decided. Until it is, notify is kept to say when.
func (p *Permit) outcome(notify func()) (decided bool, refusal error) {
	p.gate.keeper.mu.Lock()
	defer p.gate.keeper.mu.Unlock()
	p.wait.notify = notify
	return p.stage != waiting, p.wait.refusal
}

func (claim claimer) inTask(t *scheduler.Task, weight int) (*Permit, error) {
	if err := tasks.BeginAwait(t); err != nil {
		return nil, err
	}
	p, err := claim(weight, true)
	if err == nil && p.wait != nil {
		p, err = p.await(t)
	}
	p.track(tasks.Core(t.Loop()).Resources())
	return p, err
}

func (claim claimer) atOnce(weight int) (*Permit, error) {
	p, err := claim(weight, false)
	p.track(tracking.Here())
	return p, err
}

func (p *Permit) await(t *scheduler.Task) (granted *Permit, err error) {
	defer func() {
		if granted == nil {
			p.Release()
		}
	}()
	loop := t.Loop()
	wake := seam.Func(func() { tasks.Wake(t) })
	notify := func() { tasks.Core(loop).Deliver(wake) }
	for err = t.Err(); err == nil; err = tasks.SuspendInQueue(t) {
		switch decided, refusal := p.outcome(notify); {
		case refusal != nil:
			return nil, refusal
		case decided:
			p.wait.gaveUp = func() bool { return tasks.Core(loop).OnLoop() && (t.Err() != nil || tasks.Unwanted(t)) }
			return p, nil
		case tasks.Unwanted(t):
			return nil, ErrAbandoned
		}
	}
	return nil, err
}

func (claim claimer) inCallback(ctx context.Context, l *scheduler.Loop, weight int, fn func(*Permit, error)) {
	p, err := claim(weight, true) // now, to keep its place in line
	scheduler.Go(ctx, l, func(t *scheduler.Task) (*Permit, error) {
		switch {
		case err != nil:
			return nil, err
		case t.Err() != nil:
			p.Release()
			return nil, t.Err()
		case p.wait == nil:
			return p, nil
		}
		granted, err := p.await(t)
		if err == nil {
			granted.wait.gaveUp = func() bool { return gaveUp(ctx) } // this task ends now
		}
		return granted, err
	}).OnSettled(func(p *Permit, err error) {
		returned := false
		defer func() {
			if !returned {
				p.Release()
			}
		}()
		p.track(tasks.Core(l).Resources())
		fn(p, err)
		returned = true
	})
}

func (claim claimer) blocking(ctx context.Context, weight int) (*Permit, error) {
	if _, waitOnly := ctx.(seam.WaitOnly); !waitOnly && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	p, err := claim(weight, true)
	if err != nil || p.wait == nil {
		return p, err
	}
	done := make(chan struct{})
	for {
		switch decided, refusal := p.outcome(func() { close(done) }); {
		case refusal != nil:
			return nil, refusal
		case decided:
			p.wait.gaveUp = func() bool { return gaveUp(ctx) }
			return p, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			p.Release()
			return nil, ctx.Err()
		}
	}
}

// gaveUp reports whether ctx has ended, unless it looks like a timeout for the wait alone, which its owner has cancelled since.
func gaveUp(ctx context.Context) bool {
	if ctx.Err() == nil {
		return false
	}
	_, fromGuard := ctx.(seam.WaitOnly)
	_, hasDeadline := ctx.Deadline()
	return fromGuard || !hasDeadline || context.Cause(ctx) != context.Canceled //nolint:errorlint // only a plain cancel gives this very value
}
