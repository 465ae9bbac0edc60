package semaphore

// A dependency answers in its base latency up to some concurrency, its capacity. Beyond that, calls queue inside
// it, and latency grows in proportion. So capacity is concurrency × base ÷ latency, and the limit is set a little
// above. Latency alone cannot tell a queue from a dependency that has slowed, but a probe can: halving the
// concurrency shortens only a queue.

import (
	"math"
	"time"
)

const (
	firstLimit, leastLimit = 8, 2
	// headroom is the limit over the capacity. It keeps the dependency busy although latencies vary.
	headroom = 1.5
	// Two latencies count as the same within this factor.
	flat = 1.15

	// While the limit is in use, the base is checked at multiples of this time by the wall clock. So
	// instances that share a dependency probe together, and none takes the others' queue for the base.
	probePeriod = 8 * time.Second
	// The period doubles until it is this many times the base, and a probe needs this many rounds since the last.
	latenciesPerProbe, roundsPerProbe = 10, 2

	// roundsToForget is how many rounds without a queue show that the dependency is below its capacity.
	roundsToForget = 4

	// A round times as many permits as the limit, within the first two bounds. While the
	// dependency has a queue it times more, until their mean has this relative standard error.
	minSamples, enoughSamples, maxSamples = 8, 256, 512
	longestRound                          = 16 // in latencies
	precision                             = 0.07
)

// probe is why the limit has been halved.
type probe uint8

const (
	noProbe  probe = iota
	periodic       // its result is the base
	doubtful       // the base may be too high, so the result can only lower it
	slowed         // latency has risen, which can be other instances' doing, so only a far higher result raises the base
)

// finder finds a limit from the time for which permits are held. Its owner locks it.
type finder struct {
	limit, most float64
	round       *round

	base     reading // zero until the first round has ended
	verified bool    // latency has been seen not to depend on concurrency, so the base holds no queueing
	last     reading
	queueing bool // the last round found a queue in the dependency, and the limit in use

	saturated  bool // the dependency has lately been at its capacity
	flatRounds int  // in a row

	probing   probe
	peak      float64 // the highest limit since the last probe
	rounds    int     // since the last periodic one
	nextProbe time.Time
}

func newFinder(most int) *finder {
	return &finder{limit: float64(min(firstLimit, most)), most: float64(most)}
}

func (f *finder) current() int { return int(math.Ceil(f.limit)) }

// granted returns nil if the permit is not timed. inUse includes it.
func (f *finder) granted(now time.Time, inUse int) *timing {
	if f.round == nil {
		f.round = &round{began: now, limit: f.current(), wanted: min(max(f.current(), minSamples), enoughSamples)}
		if f.queueing || f.probing != noProbe {
			f.round.wanted = max(f.round.wanted, int(min(f.last.spread/(precision*precision), maxSamples, float64(longestRound*f.current()))))
		}
	}
	return f.round.add(now, inUse)
}

// advance acts on a round that has ended, or a probe that is due.
func (f *finder) advance(now time.Time) {
	if !now.Before(f.nextProbe) {
		onTime := now.Sub(f.nextProbe) < probePeriod/2
		period := probePeriod
		for period.Seconds() < latenciesPerProbe*f.base.latency {
			period *= 2
		}
		f.nextProbe = now.Truncate(period).Add(period)
		if onTime && f.last.pressed && f.limit < f.most && f.rounds >= roundsPerProbe {
			f.rounds = 0
			f.probe(periodic)
		}
	}
	if f.round == nil {
		return
	}
	r, ready := f.round.result(now)
	if !ready {
		return
	}
	before := f.last
	f.round, f.last = nil, r
	f.rounds++
	if f.probing != noProbe {
		f.endProbe(before, r)
	} else {
		f.adjust(r)
	}
}

func (f *finder) adjust(r reading) {
	if f.base.latency == 0 || !r.pressed && r.load < firstLimit/2 && r.doubt <= 2*f.base.doubt {
		f.base = r
	}
	ratio, target := r.over(f.base), headroom*f.capacity(r)
	f.peak, f.queueing = max(f.peak, f.limit), r.pressed && ratio >= flat
	if ratio >= flat {
		f.flatRounds = 0
	}
	switch {
	case ratio < 1/flat: // it has become quicker, and even this may include a queue
		f.base, f.verified = r, false
		if r.pressed {
			f.probe(doubtful)
		}
	case ratio < flat:
		f.flatRounds++
		f.saturated = f.saturated && f.flatRounds < roundsToForget
		f.verified = f.verified || r.load >= headroom*f.base.load && r.latency < flat*f.base.latency
		if f.base.doubt > max(1.5*r.doubt, precision*precision) { // a better measure of the same
			f.base = r
		}
		if r.pressed && f.saturated {
			f.set(max(target, f.limit))
		} else if r.pressed {
			f.set(max(target, f.limit*2*min(f.base.latency/r.latency, 1)))
		}
	case ratio > headroom && target < 0.7*f.peak:
		f.probe(slowed)
	case r.pressed && !f.verified:
		f.probe(doubtful)
	case r.pressed:
		f.saturated = true
		f.set(target)
	}
}

func (f *finder) probe(why probe) {
	f.probing, f.round = why, nil
	f.set(f.last.load / 2)
}

func (f *finder) endProbe(before, r reading) {
	ratio := r.over(f.base)
	atBase := f.verified && ratio < flat && ratio > 1/flat
	fall := 0.62 // in step with the limit
	if f.probing == periodic {
		fall = 1 / flat // other instances' probes may lag
	}
	if r.over(before) < fall && !atBase && f.limit > leastLimit {
		f.probe(f.probing) // there may still be a queue
		return
	}
	// A dependency that was changing meanwhile can mislead, so a higher base is checked once more.
	f.verified = true
	switch {
	case r.latency < f.base.latency, f.probing == periodic && r.over(before) < flat:
		f.base, f.verified = r, ratio < flat
	case f.probing == slowed && !f.saturated:
		f.base, f.verified = r, false
	case f.probing == slowed:
		// This is just enough for the limit to stop falling. More would outbid other instances, which would then do the same.
		least := min(r.latency, max(before.latency/2, r.latency/(headroom-0.1)))
		f.base.latency, f.verified = max(least, f.base.latency), false
	}
	f.saturated = f.saturated || before.over(r) >= flat
	f.set(headroom * max(f.capacity(r), f.capacity(before)))
	f.probing, f.peak = noProbe, f.limit
}

// capacity returns the concurrency that would have served r's calls without a queue.
func (f *finder) capacity(r reading) float64 { return r.load * min(f.base.latency/r.latency, 1) }

func (f *finder) set(limit float64) { f.limit = min(max(limit, leastLimit), f.most) }

// follow drops what was being measured, because another process sets the limit.
func (f *finder) follow(limit int) { *f = finder{limit: min(float64(limit), f.most), most: f.most} }
