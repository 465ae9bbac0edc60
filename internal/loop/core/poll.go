package core

import (
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
)

// SetPoller joins I/O to the loop, before it runs.
func (l *Loop) SetPoller(poller seam.Poller) { l.poller = poller }

// PrepareIO finishes the work that must precede a poll, such as sending output.
func (l *Loop) PrepareIO() { l.poller.Prepare() }

// AbortIO closes every handle, because the loop was cancelled.
func (l *Loop) AbortIO(cause error) { l.poller.Abort(cause) }

// Poll waits for I/O, for as long as nothing else is due, and then runs its callbacks and what was posted.
// queues counts what the caller has waiting, and ready says that some of that can run now.
func (l *Loop) Poll(queues metrics.Queues, ready bool) {
	l.ReconcileTracking()
	l.ledger.SetTasks(queues.Tasks)
	l.ledger.Publish()
	queues.Timers, queues.Pending, queues.Closing = l.timers.Len(), l.pending.Len()+l.nextTurn.Len(), len(l.closing)

	// Announce the sleep before looking at the inbox: a poster then either is
	// seen here or sees the flag and wakes the poller.
	l.inbox.sleeping.Store(true)
	busySince := time.Duration(l.busySince.Swap(asleep))
	from := l.Clock()
	l.noteBusy(from-busySince, from)
	timeout, due := l.outlook(queues.Tasks > 0, ready).pollTimeout(), metrics.Never
	if timeout != seam.Forever {
		due = from + timeout
	}
	queues.Posted = int(l.inbox.waiting.Load())
	l.meter.Sleep(from, due, queues)
	l.poller.Wait(timeout)
	l.inbox.sleeping.Store(false)
	l.Wake()
	l.lag.polled(from, l.now)

	// Detach first, so that what I/O callbacks post waits for the next turn.
	posted := l.inbox.detach()
	l.poller.Dispatch()
	l.Settle() // the poller may have woken tasks outside any callback
	l.Clock()
	l.untimed = false
	for posted.Len() > 0 {
		l.CallJob(posted.Pop())
	}
}

// Wake notes that the loop is busy from now on.
func (l *Loop) Wake() {
	l.busySince.Store(int64(l.Clock()))
	l.meter.Wake(l.now)
}

// Busy returns how long the loop has gone without polling. It is safe from any goroutine.
func (l *Loop) Busy() time.Duration {
	since := l.busySince.Load()
	if since == asleep {
		return 0
	}
	return time.Since(l.epoch) - time.Duration(since)
}

// outlook is all that decides whether the loop may sleep.
type outlook struct {
	alive     bool
	queued    bool // some phase has work already
	hasTimer  bool
	nextTimer time.Duration // from now
}

func (l *Loop) outlook(hasTasks, ready bool) outlook {
	o := outlook{
		alive: hasTasks || l.Alive(),
		queued: ready || l.pending.Len() > 0 || l.nextTurn.Len() > 0 || l.inbox.waiting.Load() > 0 ||
			len(l.closing) > 0 || !l.micro.empty() || !l.carried.empty(),
	}
	if tick, ok := l.timers.Next(); ok && !o.queued {
		o.hasTimer, o.nextTimer = true, time.Duration(tick)*Resolution-l.now
	}
	return o
}

func (o outlook) pollTimeout() time.Duration {
	switch {
	case o.queued || !o.alive:
		return 0
	case o.hasTimer:
		return max(o.nextTimer, 0)
	default:
		return seam.Forever
	}
}

// sleeper is the poller of a loop that has no I/O.
type sleeper struct{ *seam.Alarm }

func newSleeper() sleeper { return sleeper{seam.NewAlarm()} }

func (sleeper) Prepare()    {}
func (sleeper) Dispatch()   {}
func (sleeper) Abort(error) {}
func (sleeper) Close()      {}

// Poller returns what SetPoller set.
func (l *Loop) Poller() seam.Poller { return l.poller }
