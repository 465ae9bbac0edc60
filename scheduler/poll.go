package scheduler

import (
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
)

func (l *Loop) poll() {
	l.poller.Prepare()
	l.reconcileTracking()

	// Announce the sleep before looking at the inbox: a poster then either is
	// seen here or sees the flag and wakes the poller.
	l.inbox.sleeping.Store(true)
	busySince := time.Duration(l.busySince.Swap(asleep))
	from := l.clock()
	l.noteBusy(from-busySince, from)
	timeout, due := l.outlook().pollTimeout(), metrics.Never
	if timeout != seam.Forever {
		due = from + timeout
	}
	l.meter.Sleep(from, due, l.queues())
	l.poller.Wait(timeout)
	l.inbox.sleeping.Store(false)
	l.wake()
	l.lag.polled(from, l.now)

	// Detach first, so that what I/O callbacks post waits for the next turn.
	posted := l.inbox.detach()
	l.poller.Dispatch()
	l.settle() // the poller may have woken tasks outside any callback
	l.lag.endTurn(l.clock())
	l.untimed = false
	for posted.Len() > 0 {
		l.call(posted.Pop())
	}
}

func (l *Loop) wake() {
	l.busySince.Store(int64(l.clock()))
	l.meter.Wake(l.now)
}

// outlook is all that decides whether the loop may sleep.
type outlook struct {
	alive     bool
	queued    bool // some phase has work already
	hasTimer  bool
	nextTimer time.Duration // from now
}

func (l *Loop) outlook() outlook {
	o := outlook{
		alive: l.alive(),
		queued: l.pending.Len() > 0 || l.yielded.Len() > 0 || l.idle.active > 0 || l.inbox.waiting.Load() > 0 ||
			l.immediates.Len() > 0 || l.slices.waiting() || len(l.closing) > 0 || !l.micro.empty() || !l.carried.empty(),
	}
	if tick, ok := l.timers.Next(); ok && !o.queued {
		o.hasTimer, o.nextTimer = true, time.Duration(tick)*resolution-l.now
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
