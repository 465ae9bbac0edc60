package scheduler

// This file is a task's context and its cancellation.

import (
	"cmp"
	"context"

	"github.com/rota/rota/internal/loop/core"
)

// Context returns the task's context, which is cancelled when the task is cancelled or ends.
// It is safe from any goroutine.
func (t *Task) Context() context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.scope != nil {
		return t.scope
	}
	if t.ctx == nil {
		t.ctx, t.cancelCtx = context.WithCancelCause(cmp.Or(t.values, context.Background()))
		if t.err != nil || t.ended {
			t.cancelCtx(t.err)
		}
	}
	return t.ctx
}

// Err returns why the task was cancelled, or nil. It is safe from any goroutine.
func (t *Task) Err() error {
	if !t.loop.core.OnLoop() {
		t.mu.Lock()
		defer t.mu.Unlock()
	}
	return t.cancellation()
}

func (t *Task) cancellation() error {
	switch {
	case t.scope == nil:
		return t.err
	case t.scope.Err() == nil:
		return nil
	case t.err != nil && !t.shielded:
		return t.err
	default:
		return core.Matching(t.scope.Err(), context.Cause(t.scope))
	}
}

// With calls fn with ctx as the task's context, to give part of a task a deadline or further values.
// Derive ctx from [Task.Context]: inside fn, only the end of ctx cancels an await.
//
// So [context.WithoutCancel] lets clean-up await, however the task was cancelled:
//
//	defer t.With(context.WithoutCancel(t.Context()), func() error { return t.Offload(unlock) })
//
// A deadline for the clean-up goes inside that function.
func (t *Task) With(ctx context.Context, fn func() error) error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	outer, outerValues, wasShielded := t.scope, t.values, t.shielded
	shielded := wasShielded || ctx.Done() == nil || t.cancellation() != nil && ctx.Err() == nil
	unwatch := t.watch(ctx)
	defer func() {
		unwatch()
		t.enterScope(outer, outerValues, wasShielded)
	}()
	t.enterScope(ctx, ctx, shielded)
	return fn()
}

func (t *Task) enterScope(scope, values context.Context, shielded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scope, t.values, t.shielded = scope, values, shielded
	t.loop.core.Values, t.untimed = values, 0
}

func (t *Task) cancel(cause error) {
	if t.err == nil {
		t.mu.Lock()
		t.err = core.Matching(context.Canceled, cmp.Or(cause, context.Canceled))
		cancelCtx := t.cancelCtx
		t.mu.Unlock()
		if cancelCtx != nil {
			cancelCtx(t.err) // not the bare cause: net/http's client returns this in place of context.Canceled
		}
	}
	t.untimed = 0
	t.wake() // every time, as clean-up may be waiting for what has now failed too
}

func (t *Task) watch(ctx context.Context) (unwatch func() bool) {
	l := t.loop
	return context.AfterFunc(ctx, func() { l.core.Deliver((*taskWake)(t)) })
}

// keepCancellation lets Err go on reporting the end of t's scope, which endContext drops.
func (t *Task) keepCancellation() {
	if err := t.cancellation(); err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err = err
	}
}

// endContext marks t as ended, and cancels the context that was handed out.
func (t *Task) endContext() {
	shared := t.exposed.Load() || t.crash != nil // a request that has crashed still gives out its context
	if shared {
		t.mu.Lock()
	}
	cancelCtx := t.cancelCtx
	t.ended, t.scope, t.ctx, t.cancelCtx = true, nil, nil, nil
	if shared {
		t.mu.Unlock()
	}
	if cancelCtx != nil {
		cancelCtx(nil)
	}
}
