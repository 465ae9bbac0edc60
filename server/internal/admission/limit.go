package admission

// This file bounds each class's requests in flight, so that few of them wait behind the door.

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
)

const (
	// crowd is how many must wait for slices, pools or processors before that alone sets a limit.
	crowd = 16
	// quickRequests must end in a tick for a class to go unmeasured.
	quickRequests = 256
	// rateTicks is the number of ticks over which a class's rate and use are averaged.
	rateTicks = 4
	// negligible is a part of the time that does not count as use.
	negligible = 0.0001
	// manyUsers is how many classes must share a resource before the rare ones are merged.
	manyUsers = 8
)

var reasons = [usage.Queues]metrics.ShedReason{
	usage.Loop: metrics.ShedLoop, usage.Slices: metrics.ShedSlices, usage.Pool: metrics.ShedPool, usage.Goroutines: metrics.ShedGoroutines,
}

// load is what all classes did in one tick.
type load struct {
	elapsed         time.Duration
	onLoop, offLoop resource
	queued          float64                           // the mean number that waited
	lengths         [priorities][usage.Queues]float64 // the same for each queue
	running         int                               // jobs on goroutines
	runnable        float64                           // those of them that wait for a processor
}

// resource is the loop, or the goroutines.
type resource struct {
	used  float64
	users int
}

func (r *resource) add(used float64) {
	if used > negligible {
		r.used += used
		r.users++
	}
}

// lessImportant returns the part of q that must give way before a class of priority p does.
func (l *load) lessImportant(p priority, q usage.Queue) (length float64) {
	for _, lengths := range l.lengths[:p] {
		length += lengths[q]
	}
	return length
}

// adjust is a tick.
func (c *Controller) adjust(now time.Duration) {
	total, wallClock := load{elapsed: max(now-c.tickedAt, 1)}, time.Now()
	c.tickedAt = now
	weight := min(ratio(total.elapsed, rateTicks*c.tick), 0.5)
	for _, k := range c.active {
		k.last = k.account.Read(wallClock)
		k.rate += (float64(k.ended)/total.elapsed.Seconds() - k.rate) * weight
		k.onLoop += (ratio(k.last.OnLoop, total.elapsed) - k.onLoop) * weight
		k.offLoop += (ratio(k.last.OffLoop, total.elapsed) - k.offLoop) * weight
		total.onLoop.add(k.onLoop)
		total.offLoop.add(k.offLoop)
		total.running += k.last.Running
		for q, waits := range k.last.Waits {
			total.queued += ratio(waits.Time, total.elapsed)
			total.lengths[k.priority][q] += ratio(waits.Time, total.elapsed)
		}
	}
	total.runnable = c.runnable.read(total.running, total.elapsed)
	total.queued += total.runnable
	for _, k := range c.active {
		k.adjust(&total, now)
	}
	if now-c.windowAt >= c.window {
		c.review(now)
	}
	for _, k := range c.active {
		k.refuseOverdue()
	}
	c.releaseSoon()
}

func ratio(part, whole time.Duration) float64 { return float64(part) / float64(max(whole, 1)) }

func (k *class) adjust(total *load, now time.Duration) {
	c := k.owner
	k.changeInFlight(0, now)
	inFlight := ratio(k.flightTime, total.elapsed)
	worst := k.worstQueue(total)
	k.window.queued = k.window.queued || worst.length > worst.allowed/2
	switch {
	case k.merged != nil && k.merged.limit == 0 && !k.merged.deserted() && now-k.mergedAt > c.long:
		k.merged = nil
	case worst.spread && total.queued >= crowd && k.merged == nil && k != c.classes.common(k.priority):
		// Even one request in flight for each of many classes is a long queue, so they share a limit and a line.
		k.merged, k.mergedAt = c.classes.common(k.priority), now
	case k.limit > 0:
		k.moveLimit(worst, inFlight)
	case worst.length > 2*worst.allowed && (worst.queue == usage.Loop || total.queued >= crowd), worst.length > worst.allowed && k.deserted():
		k.limit, k.cause, k.linedAt = max(inFlight-worst.length+worst.allowed, worst.allowed, 1), reasons[worst.queue], now
	}
	k.quick = k.limit == 0 && total.elapsed < 2*c.tick && k.ended >= quickRequests && k.flightTime < time.Duration(k.ended)*c.turn
	k.ended, k.flightTime = 0, 0
}

// backlog is the mean number of a class's requests in one queue, and how many would keep that busy without long waits.
type backlog struct {
	queue           usage.Queue
	length, allowed float64
	spread          bool // the class is one of many in it, and too rare for a limit of its own
}

// worstQueue looks only at the queues that k has a hand in, so a class that merely waits behind another's work has no limit.
func (k *class) worstQueue(total *load) backlog {
	worst := backlog{allowed: max(k.rate*k.owner.queue.Seconds(), 1)}
	for q := range usage.Queues {
		used, all := k.offLoop, total.offLoop
		if q.OnLoop() {
			used, all = k.onLoop, total.onLoop
		}
		share, length := min(used/max(all.used, negligible), 1), ratio(k.last.Waits[q].Time, total.elapsed)
		if q == usage.Goroutines {
			length += min(share*total.runnable, float64(k.last.Running))
		}
		// A class that fills a pool has a hand in it, even while none of its calls begins.
		fillsPool := q == usage.Pool && length > total.queued/2
		if fillsPool {
			share = 1
		} else if all.used < 0.02 || share*float64(all.users) < 0.25 {
			continue
		}
		// A job waits for each of its slices, and usually only that wait need be short. In an overload, their sum must be.
		served := k.rate
		if !k.deserted() {
			served = max(served, float64(k.last.Waits[q].Ended)/total.elapsed.Seconds())
		}
		allowed := max(served*k.owner.queue.Seconds(), 2*share, 0.25) * tolerance(share, total.lessImportant(k.priority, q) > 0)
		if length/allowed > worst.length/worst.allowed && total.lessImportant(k.priority, q) < length/2 {
			worst = backlog{q, length, allowed, all.users >= manyUsers && allowed < 2 && length > allowed}
		}
	}
	return worst
}

// tolerance scales the wait that a class puts up with. Classes in one queue wait equally long, so the least
// tolerant gives way first: the least important, and among equals the one with the largest share.
func tolerance(share float64, outranks bool) float64 {
	if outranks {
		return 4 * (2 - share)
	}
	return 2 - share
}

func (k *class) moveLimit(worst backlog, inFlight float64) {
	c := k.owner
	// A change shows only once the requests in flight have ended, so it is made in steps.
	gain := min(max(float64(k.ended)/max(inFlight, 1), 0.25), 1)
	excess := worst.length - worst.allowed
	switch {
	case excess > 0:
		awaiting := 0.8 * k.rate * k.fastest.Seconds() // would be in flight with no queue at all
		k.limit, k.cause = max(min(k.limit, max(inFlight-gain*excess, awaiting+worst.allowed)), 1), reasons[worst.queue]
	case k.waiting == 0 && !k.refusing() && c.loop.Now()-k.linedAt > c.long:
		k.limit = 0
	case k.cause == metrics.ShedDependency: // followDependency moves it
	case k.waiting == 0 && k.hasRoom():
	case worst.length > worst.allowed/4:
		k.limit -= gain * excess
	case k.refusing():
		k.limit += max(float64(k.ended)/4, -gain*excess)
	default: // nothing queues, so the line may be for no reason
		k.limit = 2*k.limit + crowd
	}
}

// retire takes the classes that have had no request for a while off the active list.
func (c *Controller) retire() {
	c.active = slices.DeleteFunc(c.active, func(k *class) bool {
		if k.inFlight+k.waiting == 0 && k.limit == 0 && k.merged == nil && k.rate < 0.01 && !k.deserted() {
			k.listed, k.trend = false, trend{}
		}
		return !k.listed
	})
	c.classes.makeRoom()
}
