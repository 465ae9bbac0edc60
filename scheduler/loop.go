package scheduler

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/coro"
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

type hidden = seam.Hidden[internals] //nolint:unused // reached through package seam

// Loop is a phased event loop. All its callbacks and tasks run one at a time.
type Loop struct {
	hidden //nolint:unused // reached through package seam

	core core.Loop

	idle, prepare, check watchers
	immediates           list.Ring[*Immediate]
	slices               slicer
	postponed            list.Ring[postponedTask]

	tasks     list.List[*Task]
	liveTasks int
	current   *Task
	coros     coro.Pool
	pools     defaultPools

	failures unobservedFailures
	started  atomic.Bool
}

const debugVariable = setting.DebugVariable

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
	l := &Loop{pools: pools}
	l.core.Init(core.Config{Logger: cfg.Logger, MaxPosted: cfg.MaxPosted, Debug: cfg.Debug || debug, Crashed: l.reportPanic})
	l.slices.budget = min(cfg.SliceBudget, core.LongestDelay)
	l.failures.reports.First, l.failures.reports.Interval = lossBurst, lossInterval
	*seam.Open(l) = internals{l}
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
	l.core.Open()
	defer l.release()
	unwatch := context.AfterFunc(ctx, func() {
		l.core.Deliver(seam.Func(func() { l.stop(context.Cause(ctx)) }))
	})
	defer unwatch()

	l.core.Wake()
	l.core.Settle()
	for l.liveTasks > 0 || l.core.Alive() || !l.core.RefuseIfIdle() {
		l.turn()
	}
	// Tasks that share ctx can notice its end, and finish, before stop arrives.
	return cmp.Or(l.core.Stopped(), context.Cause(ctx))
}

func (l *Loop) turn() {
	l.core.Enter(metrics.Timers)
	l.core.BeginTurn()
	l.core.RunTimers()

	l.core.Enter(metrics.Pending)
	l.core.RunPending()
	l.resumePostponed()

	l.core.Enter(metrics.Prepare)
	l.idle.run()
	l.prepare.run()

	l.core.Enter(metrics.Poll)
	l.poll()

	l.core.Enter(metrics.Check)
	l.runImmediates()
	l.check.run()

	l.core.Enter(metrics.Slices)
	l.runSlices()

	l.core.Enter(metrics.Close)
	l.core.RunClosing()
}

func (l *Loop) poll() {
	l.core.PrepareIO()
	queues := metrics.Queues{Immediates: l.immediates.Len(), Slices: l.slices.jobs, Tasks: l.liveTasks}
	l.core.Poll(queues, l.idle.active > 0 || l.immediates.Len() > 0 || l.slices.waiting() || l.postponed.Len() > 0)
}

// Logger returns [Config.Logger] behind a bounded queue, so that a writer that is stuck costs
// lines and does not hold the loop. Run flushes the queue as it ends. It is safe from any goroutine.
func (l *Loop) Logger() *slog.Logger { return l.core.Logger() }

// Context returns the context values of the running callback or task, which
// are those of whatever scheduled it. The result is never cancelled. Another goroutine gets no values.
func (l *Loop) Context() context.Context {
	if !l.core.OnLoop() || l.core.Values == nil {
		return context.Background()
	}
	return context.WithoutCancel(l.core.Values)
}

func (l *Loop) stop(cause error) {
	l.core.Stop(cause)
	l.stopTracking()
	l.core.AbortIO(cause)
	for _, t := range l.tasks.Values() {
		t.cancel(cause)
	}
}

func (l *Loop) release() {
	l.core.Close()
	l.coros.Close()
	l.reportLastLosses()
	l.closeTracking()
	l.core.FlushLog()
}
