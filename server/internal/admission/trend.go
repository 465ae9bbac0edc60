package admission

// This file tells an overload from a burst or a stall. All three make a line, but only an overload's does not shrink.

import (
	"math"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// sustained is the number of windows that make a trend: a second or so.
	sustained = 4
	// steadyArrivals is enough requests that a line which is in fact shrinking cannot hide that by chance.
	steadyArrivals = 320
	// fewGaveUp is the clients that must give up where a queue is seen, and manyGaveUp where none is.
	fewGaveUp, manyGaveUp = 4, 32
)

// window counts what became of requests between two looks at the trend.
type window struct {
	arrived, begun, answered int
	gaveUp, gaveUpInFlight   int
	fastest                  time.Duration // of the answered
	heldByLoop               bool          // a line had to wait for a turn
	queued                   bool          // work filled a queue behind the door
}

// strained reports whether the requests had more work than could be done at once.
func (w *window) strained() bool { return w.heldByLoop || w.queued }

func (w *window) answer(took time.Duration) {
	if w.answered == 0 || took < w.fastest {
		w.fastest = took
	}
	w.answered++
}

// trend is the run of windows up to now.
type trend struct {
	growth

	// These cover the windows through which a long line has not shrunk.
	standing, standingArrived, shrunk int
	wasLong                           bool
}

// growth covers the windows since the last in which more requests were answered than arrived.
type growth struct {
	growing                  int // those in which fewer were
	strained                 int // those of them that were strained
	arrived, surplus, gaveUp int
	windows, begun           int
	outruns                  bool          // more arrived in the last than began in one on average
	slowing                  int           // those in which even the fastest answer was slower than before
	fastest, fastestBefore   time.Duration // in the last two of them that had answers
	capacity                 float64       // answers in a second while they were slowing
}

func (t *trend) add(w window, length time.Duration, waiting int) {
	// Answers leave in batches of up to a tenth of a window's. A long run is not ended by a slight dip.
	t.shrunk = max(t.shrunk+w.answered-w.arrived, 0)
	if t.wasLong && waiting >= crowd && t.shrunk <= 2+w.answered/10+t.standingArrived/24 {
		t.standing, t.standingArrived = t.standing+1, t.standingArrived+w.arrived
	} else {
		t.standing, t.standingArrived, t.shrunk = 0, 0, 0
	}
	t.wasLong = waiting >= crowd

	if w.arrived < w.answered || w.arrived == w.answered && waiting == 0 && w.gaveUp == 0 {
		t.growth = growth{fastest: w.fastest}
		return
	}
	if w.arrived > w.answered {
		t.growing++
		if w.strained() {
			t.strained++
		}
	}
	t.arrived, t.surplus, t.gaveUp = t.arrived+w.arrived, t.surplus+w.arrived-w.answered, t.gaveUp+w.gaveUp
	t.windows, t.begun = t.windows+1, t.begun+w.begun
	t.outruns = w.arrived*t.windows > t.begun
	switch {
	case w.answered < fewGaveUp:
		return
	case t.fastest > 0 && w.fastest > t.fastest+t.fastest/10:
		t.slowing, t.capacity = t.slowing+1, max(t.capacity, float64(w.answered)/length.Seconds())
	case w.fastest < t.fastest/2:
		t.slowing, t.capacity = 0, 0
	}
	t.fastest, t.fastestBefore = w.fastest, t.fastest
}

// nearsPatience reports whether even the fastest answers have slowed to a good part of the time that clients wait.
// One window is not enough, as it may lack quick requests by chance.
func (t *trend) nearsPatience(patience time.Duration) bool {
	return t.slowing >= 2 && min(t.fastest, t.fastestBefore) > patience/4 && t.fastest < 2*patience
}

// grows reports whether arrivals have outrun answers for long, and by more than chance would have it.
func (t *trend) grows() bool {
	return t.strained >= sustained && float64(t.surplus) >= 3*math.Sqrt(float64(t.arrived))
}

// stands reports whether a long line is being refilled as fast as it is served.
func (t *trend) stands() bool { return t.standing >= sustained && t.standingArrived >= steadyArrivals }

// losesClients reports whether clients give up while the backlog grows.
func (t *trend) losesClients() bool { return t.growing >= 2 && t.gaveUp >= fewGaveUp }

// overloaded is not fooled by a burst that was let in at once, whose answers all come at its end.
func (t *trend) overloaded() bool { return t.outruns && (t.grows() || t.losesClients()) }

// review ends a window.
func (c *Controller) review(now time.Duration) {
	length := now - c.windowAt
	c.windowAt = now
	var together window
	var waiting int
	for _, k := range c.active {
		if k.window.strained() {
			together.queued, together.begun = true, together.begun+k.window.begun
			together.arrived, together.answered = together.arrived+k.window.arrived, together.answered+k.window.answered
			together.gaveUp, waiting = together.gaveUp+k.window.gaveUp, waiting+k.waiting
		}
	}
	c.trend.add(together, length, waiting)
	for _, k := range c.active {
		k.trend.add(k.window, length, k.waiting)
		if k.window.answered > 0 && (k.fastest == 0 || k.window.fastest < k.fastest) {
			k.fastest = max(k.window.fastest, 1)
		}
		if k.overloaded() {
			k.refuseUntil = now + c.long/2
		}
		if k.clientsLeave() {
			k.desertedUntil = now + 2*c.long
		}
		k.followDependency(now)
		k.cancelAbandoned()
		k.window = window{}
	}
	c.retire()
}

// overloaded reports whether to begin refusing.
func (k *class) overloaded() bool {
	c, wait := k.owner, k.oldestWait()
	if wait <= c.wait || !k.window.strained() && k.cause != metrics.ShedDependency {
		return false
	}
	// Patient clients that take turns at a pool are served as they would be without a door. A loop must keep to MaxLag.
	tooLong := wait > c.long || k.window.heldByLoop && k.limit == 0 || k.cause == metrics.ShedLoop
	// Many routes may each have too few requests for a trend of their own.
	together := wait > c.long/2 && c.trend.overloaded()
	return k.trend.overloaded() || k.trend.stands() && tooLong || together
}

// clientsLeave reports whether so many clients give up that their work would pile up.
func (k *class) clientsLeave() bool {
	if k.window.queued && k.trend.losesClients() {
		return k.window.gaveUp > 0
	}
	return k.trend.growing >= sustained-1 && k.trend.gaveUp >= manyGaveUp && k.window.gaveUp >= max(k.window.answered, fewGaveUp)
}

// followDependency limits a class whose queue is out of sight, as in a database, to what is answered in half of its clients' patience.
// Clients leave long polls too. What marks a queue is that, before they did, even the fastest answers grew steadily slower.
func (k *class) followDependency(now time.Duration) {
	w := &k.window
	if w.answered > 0 && w.fastest >= k.patience/2 && (k.fastestSlow == 0 || w.fastest < k.fastestSlow) {
		k.fastestSlow = w.fastest
	}
	switch {
	case k.limit == 0 && k.deserted() && k.trend.nearsPatience(k.patience):
		k.limit, k.cause, k.cutAt = max(k.trend.capacity*k.patience.Seconds()/2, 1), metrics.ShedDependency, now
		k.refuseUntil, k.linedAt, k.fastestSlow = now+k.owner.long/2, now, 0
	case k.limit == 0 || k.cause != metrics.ShedDependency:
	case w.gaveUpInFlight > w.answered/4:
		k.limit, k.cutAt = max(k.limit*0.7, 1), now
	case w.answered > 0 && k.dependencyKeepsUp(now) && (k.waiting > 0 || !k.hasRoom()):
		k.limit += max(float64(w.answered)/4, 1)
	}
}

// dependencyKeepsUp reports whether this window's answers allow a higher limit. A dependency can need over half of its clients'
// patience with no queue at all. That shows once the last cut has taken effect: its answers do not slow as the limit rises.
func (k *class) dependencyKeepsUp(now time.Duration) bool {
	if k.window.fastest < k.patience/2 {
		return true
	}
	return now-k.cutAt > k.patience && k.window.fastest <= k.fastestSlow+k.fastestSlow/10
}
