package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"
	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/coro"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/metrics"
)

// Config tunes a loop. A zero field takes its default.
type Config struct {
	_ setting.Growable

	// Logger receives panics, starvation reports and failures that nobody observed. The default is [slog.Default].
	Logger *slog.Logger
	// MaxPosted bounds the functions waiting in [Loop.Post]. The default is 65,536.
	MaxPosted int
	// SliceBudget is the time that sliced jobs share in each turn; see [Task.Checkpoint].
	// A loop that is busy with other work gives them a fifth of its time, if that is more.
	// The default is 0.5 ms.
	SliceBudget time.Duration
	// Debug overwrites borrowed bytes when their time is up, and logs each loop-only call
	// from another goroutine. ROTA_DEBUG=on sets it for every loop.
	Debug bool
}

type door = seam.Door[plumbing] //nolint:unused // reached through seam.Open

// Loop is a phased event loop. All its callbacks and tasks run one at a time.
type Loop struct {
	door //nolint:unused // reached through seam.Open

	log             *slog.Logger
	flushLog        func()
	poller          seam.Poller
	epoch           time.Time
	now             time.Duration // the clock's last reading, since epoch
	turns           uint64        // begun so far
	lenientUntil    time.Duration // towards peers, after a stall
	callsSinceClock int
	untimed         bool // a callback has run since the phase began

	timers               timerwheel.Wheel
	pending              list.Ring[job]
	yielded              list.Ring[job] // joins pending when the next turn begins
	idle, prepare, check watchers
	inbox                inbox
	immediates           list.Ring[*Immediate]
	slices               slicer
	closing, closed      []job

	micro, carried microQueues
	ticksFlooded   bool // rather than microtasks, when last carried
	starvation     rate.Sometimes

	tasks     list.List[*Task]
	liveTasks int
	current   *Task
	coros     coro.Pool
	pools     defaultPools
	values    context.Context // of the running callback; nil if it has none

	lag    lagGauge
	meter  metrics.LoopMeter
	ledger budget.Ledger

	resources *tracking.Tracker // nil unless tracked
	fates     fates

	goroutine atomic.Int64 // the id of the one that runs its callback or task; 0 before Run
	mistakes  rate.Sometimes
	debug     bool

	refs      int   // handles that keep the loop alive
	reserved  int   // deliveries that it must wait for, even when cancelled
	stopped   error // why it was cancelled
	started   atomic.Bool
	busySince atomic.Int64 // when the last poll ended; asleep during one, and outside Run
}

const asleep = -1

// New returns a loop without I/O. It is safe from any goroutine.
func New(cfg Config) (*Loop, error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxPosted", &cfg.MaxPosted, 1<<16)
	setting.Default(&problems, "SliceBudget", &cfg.SliceBudget, 500*time.Microsecond)
	pools, err := sharedPools()
	problems.Add(err)
	debug, err := setting.Switch(debugVariable, false)
	problems.Add(err)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	l := &Loop{poller: newSleeper(), epoch: time.Now(), pools: pools, debug: cfg.Debug || debug}
	l.log, l.flushLog = logqueue.Wrap(cfg.Logger)
	l.mistakes.First, l.mistakes.Interval = mistakeBurst, mistakeInterval
	l.busySince.Store(asleep)
	l.meter.Init(l.epoch)
	l.inbox.limit, l.slices.budget = cfg.MaxPosted, min(cfg.SliceBudget, longestDelay)
	l.starvation.Interval = 10 * time.Second
	l.fates.reports.First, l.fates.reports.Interval = lossBurst, lossInterval
	*seam.Open(l) = plumbing{loop: l}
	return l, nil
}

// Run turns the loop on the calling goroutine until nothing referenced is
// alive, and returns nil. A loop runs once.
//
// If ctx ends first, Run cancels the tasks, aborts the connections, waits for
// both to finish, and returns the cause. Timers still waiting then never fire.
func (l *Loop) Run(ctx context.Context) error {
	if l.started.Swap(true) {
		return errors.New("scheduler: Run was already called on this loop")
	}
	l.goroutine.Store(goid.Get())
	l.ledger.Open(seam.Open(l))
	procs.AddLoops(1)
	defer l.release()
	unwatch := context.AfterFunc(ctx, func() {
		l.deliver(job{run: seam.Func(func() { l.stop(context.Cause(ctx)) })})
	})
	defer unwatch()

	l.wake()
	l.settle()
	for l.alive() || !l.inbox.closeIfEmpty() {
		l.turn()
	}
	// Tasks that share ctx can notice its end, and finish, before stop arrives.
	return cmp.Or(l.stopped, context.Cause(ctx))
}

func (l *Loop) turn() {
	l.enter(metrics.Timers)
	l.beginTurn()
	l.runTimers()

	l.enter(metrics.Pending)
	l.runPending()

	l.enter(metrics.Prepare)
	l.idle.run()
	l.prepare.run()

	l.enter(metrics.Poll)
	l.poll()

	l.enter(metrics.Check)
	l.runImmediates()
	l.check.run()

	l.enter(metrics.Slices)
	l.runSlices()

	l.enter(metrics.Close)
	l.runClosing()
}

func (l *Loop) beginTurn() {
	l.turns++
	l.yielded.MoveTo(&l.pending)
	l.resumeCarried()
}

// Logger returns [Config.Logger] behind a bounded queue, so that a writer that is stuck costs
// lines and does not hold the loop. Run flushes the queue as it ends. It is safe from any goroutine.
func (l *Loop) Logger() *slog.Logger { return l.log }

// Context returns the context values of the running callback or task, which
// are those of whatever scheduled it. The result is never cancelled. Another goroutine gets no values.
func (l *Loop) Context() context.Context {
	if !l.onLoop() || l.values == nil {
		return context.Background()
	}
	return context.WithoutCancel(l.values)
}

func (l *Loop) alive() bool {
	if l.reserved > 0 || l.tasks.Front() != nil || l.pending.Len() > 0 || len(l.closing) > 0 {
		return true
	}
	return l.stopped == nil && (l.refs > 0 || !l.carried.empty())
}

func (l *Loop) runPending() {
	for range l.pending.Len() {
		l.call(l.pending.Pop())
	}
}

func (l *Loop) runClosing() {
	l.closed, l.closing = l.closing, l.closed[:0]
	for i := len(l.closed) - 1; i >= 0; i-- {
		l.call(l.closed[i])
	}
	clear(l.closed)
}

func (l *Loop) stop(cause error) {
	l.stopped = cause
	l.inbox.refuse()
	l.stopTracking()
	l.poller.Abort(cause)
	for _, t := range l.tasks.Values() {
		t.cancel(cause)
	}
}

func (l *Loop) release() {
	l.busySince.Store(asleep)
	l.meter.Sleep(l.clock(), metrics.Never, metrics.Queues{})
	l.inbox.close()
	l.poller.Close()
	l.coros.Close()
	l.ledger.Close()
	procs.AddLoops(-1)
	l.reportLastLosses()
	l.closeTracking()
	l.flushLog()
}

// clock reads the time since the loop was made.
func (l *Loop) clock() time.Duration {
	l.now, l.callsSinceClock = time.Since(l.epoch), 0
	return l.now
}

// recently is clock, unless the running callback is the only one that has begun since the last reading.
func (l *Loop) recently() time.Duration {
	if l.callsSinceClock > 1 {
		return l.clock()
	}
	return l.now
}
