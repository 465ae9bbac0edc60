package scheduler

// This file tells a loop's own code from other goroutines, and reports misuse.

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/petermattis/goid"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
)

const (
	debugVariable = "ROTA_DEBUG"
	// So many mistakes are logged, and then one in each mistakeInterval.
	mistakeBurst    = 10
	mistakeInterval = 10 * time.Second
	heldUpAfter     = 10 * time.Millisecond
)

var (
	errTaskEnded     = errors.New("scheduler: the task has ended, as a handler's does when it returns: start work that outlives a request with Worker.Go")
	errOtherTask     = errors.New("scheduler: only a task's own code can await on it: await on the running task, or start one with scheduler.Go")
	errOffLoopAwait  = errors.New("scheduler: another goroutine cannot await on a task: block on the task's Context, or return the result from Offload")
	errOffLoopCall   = errors.New("scheduler: a loop-only call came from another goroutine, so it was queued for the loop: use Loop.Post")
	errThreadsLocked = errors.New("scheduler: a task ended while locked to its thread, which Rota has unlocked: call runtime.UnlockOSThread, or lock inside Offload")
)

// onLoop reports whether the caller is the callback or task that is running. Anyone may set a loop up before it runs.
func (l *Loop) onLoop() bool {
	running := l.goroutine.Load()
	return running == goid.Get() || running == 0
}

// forward has the loop make a call that came from another goroutine. After the loop's end it does nothing.
func (l *Loop) forward(call func()) {
	if l.debug {
		_ = l.logMistake(errOffLoopCall)
	}
	l.deliver(job{run: seam.Func(call)})
}

// logMistake returns mistake. It is safe from any goroutine.
func (l *Loop) logMistake(mistake error) error {
	l.mistakes.Do(func() {
		l.log.LogAttrs(context.Background(), slog.LevelError, "a handler or callback misused Rota",
			slog.Any("error", mistake), slog.String("stack", string(debug.Stack())))
	})
	return mistake
}

// isCaller reports whether the caller is t's own code.
func (t *Task) isCaller() bool {
	return t.loop.goroutine.Load() == goid.Get() && t.loop.current == t
}

// mayAwait fails unless the caller is t's own code. It must come before anything else of t or its loop is touched.
func (t *Task) mayAwait() error {
	if t.isCaller() {
		return nil
	}
	t.mu.Lock()
	mistake := errOtherTask
	if t.ended {
		mistake = errTaskEnded
	} else if !t.loop.onLoop() {
		mistake = errOffLoopAwait
	}
	t.mu.Unlock()
	return t.loop.logMistake(mistake)
}

// OnLoop reports whether the caller is the loop's running callback or task. It is safe from any goroutine.
func (p *plumbing) OnLoop() bool { return p.loop.onLoop() }

// Goroutine returns the id of the goroutine that runs that callback or task. It is safe from any goroutine.
func (p *plumbing) Goroutine() int64 { return p.loop.goroutine.Load() }

// HeldUp reports whether the loop has been in one callback for longer than it should. That may be
// waiting for the caller, or for a lock that the caller holds. It is safe from any goroutine.
func (p *plumbing) HeldUp() bool {
	pulse := p.loop.meter.Pulse()
	return pulse.Phase() != metrics.Asleep && p.loop.meter.Clock()-pulse.NotBefore() >= heldUpAfter
}

// Cancelled returns why t was cancelled, even inside a With that hides it from awaits.
func (*plumbing) Cancelled(t *Task) error { return t.err }

// Current returns the running task, or nil in a callback.
func (p *plumbing) Current() *Task { return p.loop.current }

// MayAwait returns an error that says what to do instead, unless the caller is t's own code. It is safe from any goroutine.
func (*plumbing) MayAwait(t *Task) error { return t.mayAwait() }

// BeginAwait is MayAwait that also fails if t was cancelled.
func (*plumbing) BeginAwait(t *Task) error { return t.beginAwait() }

// LogMistake logs a user's mistake with the caller's stack, at a limited rate, and returns it. It is safe from any goroutine.
func (p *plumbing) LogMistake(mistake error) error { return p.loop.logMistake(mistake) }

// Debug reports whether the loop is in debug mode. It is safe from any goroutine.
func (p *plumbing) Debug() bool { return p.loop.debug }
