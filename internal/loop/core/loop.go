// Package core is the machinery of an event loop: its clock, its queues of callbacks, its timers and its poll.
//
// Package scheduler builds the public loop on it, with futures and tasks, and decides the order of the phases.
// Rota's other packages call it for what users do not need. Methods are loop-only unless they say otherwise.
package core

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"
	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/metrics"
)

// Config is what a loop needs from its owner.
type Config struct {
	Logger    *slog.Logger
	MaxPosted int
	Debug     bool
	// Crashed reports a callback's panic. It is called while that unwinds.
	Crashed func(values context.Context, recovered any)
}

// Loop runs callbacks one at a time. Init must come first.
type Loop struct {
	// Values has the context values of the running callback, or is nil.
	Values context.Context

	log             *slog.Logger
	flushLog        func()
	crashed         func(values context.Context, recovered any)
	poller          seam.Poller
	epoch           time.Time
	now             time.Duration // the clock's last reading, since epoch
	turns           uint64        // begun so far
	lenientUntil    time.Duration // towards peers, after a stall
	callsSinceClock int
	untimed         bool // a callback has run since the phase began

	timers          timerwheel.Wheel
	pending         list.Ring[Job]
	nextTurn        list.Ring[Job] // joins pending when the next turn begins
	inbox           inbox
	closing, closed []Job

	micro, carried microQueues
	ticksFlooded   bool // rather than microtasks, when last carried
	starvation     rate.Sometimes

	lag       lagGauge
	meter     metrics.LoopMeter
	ledger    budget.Ledger
	resources *tracking.Tracker // nil unless tracked

	goroutine atomic.Int64 // the id of the one that runs its callback or task; 0 before Open
	mistakes  rate.Sometimes
	debug     bool

	refs      int          // handles that keep the loop alive
	reserved  int          // deliveries that it must wait for, even when cancelled
	stopped   error        // why it was cancelled
	busySince atomic.Int64 // when the last poll ended; asleep during one, and while the loop does not run
}

const asleep = -1

// Init sets l up, without I/O.
func (l *Loop) Init(cfg Config) {
	l.poller, l.epoch, l.crashed, l.debug, l.inbox.limit = newSleeper(), time.Now(), cfg.Crashed, cfg.Debug, cfg.MaxPosted
	l.log, l.flushLog = logqueue.Wrap(cfg.Logger)
	l.mistakes.First, l.mistakes.Interval = mistakeBurst, mistakeInterval
	l.starvation.Interval = 10 * time.Second
	l.busySince.Store(asleep)
	l.meter.Init(l.epoch)
}

// Open precedes the first turn, on the goroutine that will run the loop.
func (l *Loop) Open() {
	l.goroutine.Store(goid.Get())
	l.ledger.Open(l)
	procs.AddLoops(1)
}

// Close follows the last turn. FlushLog should follow it.
func (l *Loop) Close() {
	l.busySince.Store(asleep)
	l.meter.Sleep(l.Clock(), metrics.Never, metrics.Queues{})
	l.inbox.close()
	l.poller.Close()
	l.ledger.Close()
	procs.AddLoops(-1)
}

// FlushLog waits, for a bounded time, until the loop's log lines are written.
func (l *Loop) FlushLog() { l.flushLog() }

// Stop cancels the loop: posts are refused, and referenced handles no longer keep it alive. AbortIO should follow.
func (l *Loop) Stop(cause error) {
	l.stopped = cause
	l.inbox.refuse()
}

// Stopped returns why the loop was cancelled, or nil.
func (l *Loop) Stopped() error { return l.stopped }

// Alive reports whether a callback or a handle needs another turn.
func (l *Loop) Alive() bool {
	if l.reserved > 0 || l.pending.Len() > 0 || len(l.closing) > 0 {
		return true
	}
	return l.stopped == nil && (l.refs > 0 || !l.carried.empty())
}

// Ref changes the count of handles that keep the loop alive.
func (l *Loop) Ref(delta int) { l.refs += delta }

// Logger returns the loop's logger. It is safe from any goroutine.
func (l *Loop) Logger() *slog.Logger { return l.log }

// Meter returns the loop's meter. It is safe from any goroutine.
func (l *Loop) Meter() *metrics.LoopMeter { return &l.meter }

// Ledger returns the loop's part of the memory budget.
func (l *Loop) Ledger() *budget.Ledger { return &l.ledger }

// Evicted implements [budget.Host]. It logs later, as its caller may be in the middle of a write.
func (l *Loop) Evicted() {
	l.Pend(seam.Func(func() {
		l.log.Warn("the memory budget is exhausted: aborting holders that have stalled, or that cannot fit", "budget", budget.Limit())
	}))
}

// Resources returns the loop's tracker, which is nil unless Track was called.
func (l *Loop) Resources() *tracking.Tracker { return l.resources }

// Track has resources keep account of the loop's resources from now on.
func (l *Loop) Track(resources *tracking.Tracker) {
	l.resources = resources
	l.inbox.resources.Store(resources)
}

// ReconcileTracking lets the tracker count what keeps the loop alive, and is older than the tracking.
func (l *Loop) ReconcileTracking() {
	if l.resources != nil {
		l.resources.Reconcile(l.refs, l.reserved)
	}
}
