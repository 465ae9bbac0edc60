package scheduler

// Go code often starts two tasks and awaits them in turn, so a failure may be observed at any later time.
// It is lost for certain only once its future is garbage, or the loop has ended.
//
// The loop finds garbage by looking at weak pointers. runtime.AddCleanup would have to wake it from
// the runtime's own goroutine, which is fatal to a loop in a testing/synctest bubble.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
	"weak"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
)

const (
	// The pause between sweeps doubles from firstSweep, so that a future which is kept does not keep the loop busy.
	firstSweep = time.Second
	// So many lost failures are logged, and then one in lossInterval.
	lossBurst    = 10
	lossInterval = 10 * time.Second
)

// outcome is what has to outlive a future. Only one that is tracked, or has failed unobserved, has one.
type outcome struct {
	node      list.Node[*outcome]
	future    weak.Pointer[bool] // to a field, which has the same type in every future
	record    *tracking.Record   // the future's, or its task's; may be nil
	unsettled bool               // and record is its own
	err       error
	values    context.Context
}

// unobservedFailures are the futures whose becoming garbage would be news.
type unobservedFailures struct {
	watched list.List[*outcome]
	sweep   timerwheel.Timer
	pause   time.Duration

	expected   []error // the cancellation that futures are now being failed with
	reports    rate.Sometimes
	suppressed int
}

func (f *Future[T]) track() {
	f.outcome = &outcome{unsettled: true}
	f.loop.watchOutcome(f.outcome, &f.settled)
	f.outcome.record = f.loop.core.Resources().Begin(tracking.Future, "")
}

// conclude follows the settling of a future that is tracked or has failed.
func (f *Future[T]) conclude() {
	l := f.loop
	if f.outcome != nil && f.outcome.unsettled {
		f.outcome.unsettled = false
		l.failures.watched.Remove(&f.outcome.node)
		defer f.outcome.record.End()
	}
	f.cancelled = f.err != nil && l.isCancellation(f.err)
	if f.err == nil || f.cancelled || f.observed {
		return
	}
	if f.outcome == nil {
		f.outcome = new(outcome)
	}
	f.outcome.err, f.outcome.values = f.err, l.Context()
	if f.outcome.record != nil {
		f.outcome.record.Blame(fmt.Sprintf("failed with %q, and nobody observed it", f.err))
	}
	if crash, ok := errors.AsType[*PanicError](f.err); !ok || !crash.logged {
		l.watchOutcome(f.outcome, &f.settled)
	}
}

// observe notes that somebody has taken on the duty to look at f's error.
func (f *Future[T]) observe() {
	f.observed = true
	if f.outcome != nil && f.outcome.err != nil {
		f.loop.failures.watched.Remove(&f.outcome.node)
		f.outcome.record.Acquit()
	}
}

func (l *Loop) isCancellation(err error) bool {
	is := func(target error) bool { return errors.Is(err, target) }
	return is(context.Canceled) || is(l.core.Stopped()) || slices.ContainsFunc(l.failures.expected, is)
}

// expecting calls settle, during which a failure with one of causes counts as a cancellation.
func (l *Loop) expecting(settle func(), causes ...error) {
	outer := l.failures.expected
	defer func() { l.failures.expected = outer }()
	l.failures.expected = causes
	settle()
}

// settleFor calls settle, whose futures ctx owns: a failure is reported with its values, unless its end caused that.
func (l *Loop) settleFor(ctx context.Context, settle func()) {
	outer := l.core.Values
	defer func() { l.core.Values = outer }()
	l.core.Values = ctx
	if ctx.Err() == nil {
		settle()
		return
	}
	l.expecting(settle, ctx.Err(), context.Cause(ctx))
}

func (l *Loop) watchOutcome(f *outcome, future *bool) {
	f.node.Value, f.future = f, weak.Make(future)
	l.failures.watched.PushBack(&f.node)
	l.sweepWithin(firstSweep)
}

func (l *Loop) sweepWithin(pause time.Duration) {
	l.failures.pause = pause
	l.core.ArmBy(&l.failures.sweep, l.core.After(pause), (*outcomeSweep)(l))
}

type outcomeSweep Loop

func (s *outcomeSweep) Run() {
	l := (*Loop)(s)
	for _, f := range l.failures.watched.Values() {
		if f.future.Value() != nil {
			continue
		}
		l.failures.watched.Remove(&f.node)
		if f.unsettled {
			f.record.Abandon()
			f.record.End()
		} else {
			l.reportLoss(f)
		}
	}
	if l.failures.watched.Front() != nil && l.failures.pause < core.LongestDelay/4 {
		l.sweepWithin(2 * l.failures.pause)
	}
}

func (l *Loop) reportLastLosses() {
	for _, f := range l.failures.watched.Values() {
		l.failures.watched.Remove(&f.node)
		if !f.unsettled {
			l.reportLoss(f)
		}
	}
	if l.failures.suppressed > 0 {
		l.core.Logger().Error("more futures failed, and nobody observed them", "suppressed", l.failures.suppressed)
	}
}

func (l *Loop) reportLoss(f *outcome) {
	l.failures.suppressed++
	l.failures.reports.Do(func() {
		attrs := []slog.Attr{slog.Any("error", f.err)}
		if crash, ok := errors.AsType[*PanicError](f.err); ok {
			attrs = append(attrs, slog.String("stack", crash.Stack))
		}
		if created := f.record.Stack(); created != "" {
			attrs = append(attrs, slog.String("created", created))
		}
		if others := l.failures.suppressed - 1; others > 0 {
			attrs = append(attrs, slog.Int("suppressed", others))
		}
		l.failures.suppressed = 0
		l.core.Logger().LogAttrs(f.values, slog.LevelError, "a future failed, and nobody observed it", attrs...)
	})
}
