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
	"github.com/rota/rota/internal/base/seam"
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

// fate is what has to outlive a future. Only one that is tracked, or has failed unobserved, has one.
type fate struct {
	node      list.Node[*fate]
	future    weak.Pointer[bool] // to a field, which has the same type in every future
	record    *tracking.Record   // the future's, or its task's; may be nil
	unsettled bool               // and record is its own
	err       error
	values    context.Context
}

// fates are the futures whose becoming garbage would be news.
type fates struct {
	watched list.List[*fate]
	sweep   timerwheel.Timer
	pause   time.Duration

	expected   []error // the cancellation that futures are now being failed with
	reports    rate.Sometimes
	suppressed int
}

func (f *Future[T]) track() {
	f.fate = &fate{unsettled: true}
	f.loop.watchFate(f.fate, &f.settled)
	f.fate.record = f.loop.resources.Begin(tracking.Future, "")
}

// conclude follows the settling of a future that is tracked or has failed.
func (f *Future[T]) conclude() {
	l := f.loop
	if f.fate != nil && f.fate.unsettled {
		f.fate.unsettled = false
		l.fates.watched.Remove(&f.fate.node)
		defer f.fate.record.End()
	}
	if f.cancelled = f.err != nil && l.isCancellation(f.err); f.err == nil || f.cancelled || f.observed {
		return
	}
	if f.fate == nil {
		f.fate = new(fate)
	}
	f.fate.err, f.fate.values = f.err, l.Context()
	if f.fate.record != nil {
		f.fate.record.Blame(fmt.Sprintf("failed with %q, and nobody observed it", f.err))
	}
	if crash, ok := errors.AsType[*PanicError](f.err); !ok || !crash.logged {
		l.watchFate(f.fate, &f.settled)
	}
}

// observe notes that somebody has taken on the duty to look at f's error.
func (f *Future[T]) observe() {
	if f.observed = true; f.fate != nil && f.fate.err != nil {
		f.loop.fates.watched.Remove(&f.fate.node)
		f.fate.record.Acquit()
	}
}

func (l *Loop) isCancellation(err error) bool {
	is := func(target error) bool { return errors.Is(err, target) }
	return is(context.Canceled) || is(l.stopped) || slices.ContainsFunc(l.fates.expected, is)
}

// expecting calls settle, during which a failure with one of causes counts as a cancellation.
func (l *Loop) expecting(settle func(), causes ...error) {
	outer := l.fates.expected
	defer func() { l.fates.expected = outer }()
	l.fates.expected = causes
	settle()
}

// SettleFor calls settle, whose futures ctx owns: a failure is reported with its values, unless its end caused that.
func (p *plumbing) SettleFor(ctx context.Context, settle func()) { p.loop.settleFor(ctx, settle) }

func (l *Loop) settleFor(ctx context.Context, settle func()) {
	outer := l.values
	defer func() { l.values = outer }()
	if l.values = ctx; ctx.Err() == nil {
		settle()
		return
	}
	l.expecting(settle, ctx.Err(), context.Cause(ctx))
}

func (l *Loop) watchFate(f *fate, future *bool) {
	f.node.Value, f.future = f, weak.Make(future)
	l.fates.watched.PushBack(&f.node)
	l.sweepWithin(firstSweep)
}

func (l *Loop) sweepWithin(pause time.Duration) {
	l.fates.pause = pause
	seam.Open(l).ArmBy(&l.fates.sweep, l.clock()+pause, (*fateSweep)(l))
}

type fateSweep Loop

func (s *fateSweep) Run() {
	l := (*Loop)(s)
	for _, f := range l.fates.watched.Values() {
		if f.future.Value() != nil {
			continue
		}
		if l.fates.watched.Remove(&f.node); f.unsettled {
			f.record.Abandon()
			f.record.End()
		} else {
			l.reportLoss(f)
		}
	}
	if l.fates.watched.Front() != nil && l.fates.pause < longestDelay/4 {
		l.sweepWithin(2 * l.fates.pause)
	}
}

func (l *Loop) reportLastLosses() {
	for _, f := range l.fates.watched.Values() {
		if l.fates.watched.Remove(&f.node); !f.unsettled {
			l.reportLoss(f)
		}
	}
	if l.fates.suppressed > 0 {
		l.log.Error("more futures failed, and nobody observed them", "suppressed", l.fates.suppressed)
	}
}

func (l *Loop) reportLoss(f *fate) {
	l.fates.suppressed++
	l.fates.reports.Do(func() {
		attrs := []slog.Attr{slog.Any("error", f.err)}
		if crash, ok := errors.AsType[*PanicError](f.err); ok {
			attrs = append(attrs, slog.String("stack", crash.Stack))
		}
		if created := f.record.Stack(); created != "" {
			attrs = append(attrs, slog.String("created", created))
		}
		if others := l.fates.suppressed - 1; others > 0 {
			attrs = append(attrs, slog.Int("suppressed", others))
		}
		l.fates.suppressed = 0
		l.log.LogAttrs(f.values, slog.LevelError, "a future failed, and nobody observed it", attrs...)
	})
}
