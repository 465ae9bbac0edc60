package semaphore

// Under lasting overload a first-in first-out queue serves each waiter just as its client leaves. A batch also
// makes a long queue, but one that drains. So waits are cut short only while waiters are being lost and the
// queue does not drain.

import "time"

const (
	// A window lasts this long, and has this many losses, at least. Two bad ones in a row mean overload.
	overloadWindow, windowLosses = 100 * time.Millisecond, 4
	// grantsPerLoss is the most for which losses count. Some clients leave at any load.
	grantsPerLoss = 50
	// A short wait is a quarter of the one at which waiters were lost, within these bounds.
	minShortWait, maxShortWait = 5 * time.Millisecond, 100 * time.Millisecond
)

// overload watches one queue. A loss is a waiter that gave up, timed out, found no room, or got its permit too late.
type overload struct {
	began                    time.Time // the window; zero until there is a loss
	arrivals, grants, losses int       // in it
	lastWasBad               bool

	shortWait time.Duration // 0 unless it is overloaded
	calmAfter time.Duration // the time without a loss that ends that
	lastLoss  time.Time
}

// lose notes a loss, at a time when the first waiter has waited for longest.
func (o *overload) lose(now time.Time, longest time.Duration) {
	overloaded := o.active(now)
	o.lastLoss = now
	switch {
	case overloaded:
		return
	case o.began.IsZero():
		o.began, o.arrivals, o.grants = now, 0, 0
	}
	o.losses++
	if o.losses < windowLosses || now.Sub(o.began) < overloadWindow {
		return
	}
	bad := o.arrivals > o.grants && o.losses*grantsPerLoss >= o.grants
	if bad && o.lastWasBad {
		o.shortWait = min(max(longest/4, minShortWait), maxShortWait)
		o.calmAfter = max(longest, time.Second)
	}
	o.began, o.arrivals, o.grants, o.losses, o.lastWasBad = now, 0, 0, 0, bad
}

func (o *overload) active(now time.Time) bool {
	if o.shortWait > 0 && now.Sub(o.lastLoss) > o.calmAfter {
		*o = overload{}
	}
	return o.shortWait > 0
}

// spare notes a permit that was granted without a wait. halfIdle says that half of the limit was free.
func (o *overload) spare(halfIdle bool) {
	if !o.began.IsZero() && (o.shortWait == 0 || halfIdle) {
		*o = overload{}
	}
}
