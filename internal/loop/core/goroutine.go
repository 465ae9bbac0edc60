package core

// This file tells a loop's own code from other goroutines, and reports misuse. All of it is safe from any goroutine.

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
	// So many mistakes are logged, and then one in each mistakeInterval.
	mistakeBurst    = 10
	mistakeInterval = 10 * time.Second
	heldUpAfter     = 10 * time.Millisecond
)

var errOffLoopCall = errors.New("scheduler: a loop-only call came from another goroutine, so it was queued for the loop: use Loop.Post")

// OnLoop reports whether the caller is the callback or task that is running. Anyone may set a loop up before it runs.
func (l *Loop) OnLoop() bool {
	running := l.goroutine.Load()
	return running == goid.Get() || running == 0
}

// Goroutine returns the id of the goroutine that runs that callback or task.
func (l *Loop) Goroutine() int64 { return l.goroutine.Load() }

// SwapGoroutine notes that the loop goes on in the goroutine with this id, and returns the last one's.
func (l *Loop) SwapGoroutine(id int64) int64 { return l.goroutine.Swap(id) }

// HeldUp reports whether the loop has been in one callback for longer than it should. That may be
// waiting for the caller, or for a lock that the caller holds.
func (l *Loop) HeldUp() bool {
	pulse := l.meter.Pulse()
	return pulse.Phase() != metrics.Asleep && l.meter.Clock()-pulse.NotBefore() >= heldUpAfter
}

// Forward has the loop make a loop-only call that came from another goroutine. Debug mode logs that.
func (l *Loop) Forward(call func()) {
	if l.debug {
		_ = l.LogMistake(errOffLoopCall)
	}
	l.Deliver(seam.Func(call))
}

// LogMistake logs a user's mistake with the caller's stack, at a limited rate, and returns it.
func (l *Loop) LogMistake(mistake error) error {
	l.mistakes.Do(func() {
		l.log.LogAttrs(context.Background(), slog.LevelError, "a handler or callback misused Rota",
			slog.Any("error", mistake), slog.String("stack", string(debug.Stack())))
	})
	return mistake
}

// Debug reports whether the loop is in debug mode.
func (l *Loop) Debug() bool { return l.debug }
