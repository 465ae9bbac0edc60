package semaphore

import (
	"math"
	"time"
)

// minRound keeps one pause of the process from being all that a round sees.
const minRound = 50 * time.Millisecond

// round times permits that were granted one after another under one limit. Timing those that end
// first would favour quick calls.
type round struct {
	limit, wanted  int // wanted is the least number of permits
	began          time.Time
	closed         time.Time // when it took its last; zero until then
	granted, ended int
	load           float64 // summed over those granted
	highest        int     // load
	sum, squares   float64 // of the latencies of those that have ended
	unendedStarts  float64 // summed, in seconds since began
}

// timing is a permit's part in a round.
type timing struct {
	round *round
	start time.Time
}

// reading is the result of a round.
type reading struct {
	latency float64 // the mean, in seconds
	spread  float64 // the variance of one latency, relative to that
	doubt   float64 // the same for the mean
	load    float64 // the mean weight in use
	pressed bool    // the limit was nearly reached
}

// add returns nil if the round has enough. inUse includes the permit.
func (r *round) add(now time.Time, inUse int) *timing {
	if !r.closed.IsZero() {
		return nil
	}
	r.granted++
	r.load += float64(inUse)
	r.highest = max(r.highest, inUse)
	r.unendedStarts += now.Sub(r.began).Seconds()
	filledAtOnce := r.ended == 0 && inUse >= r.limit
	if r.granted >= r.wanted && (now.Sub(r.began) >= minRound || filledAtOnce) {
		r.closed = now
	}
	return &timing{r, now}
}

func (t *timing) end(now time.Time) {
	r, latency := t.round, now.Sub(t.start).Seconds()
	r.ended++
	r.sum += latency
	r.squares += latency * latency
	r.unendedStarts -= t.start.Sub(r.began).Seconds()
}

// result does not wait long for stragglers, such as a stream among short calls. They count with their time so far.
func (r *round) result(now time.Time) (_ reading, ready bool) {
	const tiny = 1e-9 // a coarse clock can give 0
	if r.closed.IsZero() || r.ended == 0 {
		return reading{}, false
	}
	mean, unended, granted := max(r.sum/float64(r.ended), tiny), float64(r.granted-r.ended), float64(r.granted)
	patience := 3 * mean
	if unended > granted/4 {
		patience = 20 * mean
	}
	if unended > 0 && now.Sub(r.closed).Seconds() < patience {
		return reading{}, false
	}
	spread := max(r.squares/float64(r.ended)/(mean*mean)-1, 0)
	sum := r.sum + unended*now.Sub(r.began).Seconds() - r.unendedStarts
	result := reading{latency: max(sum/granted, tiny), spread: spread, doubt: spread / granted, load: r.load / granted}
	if nearly := 0.75 * float64(r.limit); float64(r.highest) >= nearly {
		result.pressed, result.load = true, max(result.load, nearly) // a round that began with nothing in use has a low mean
	}
	return result, true
}

// over returns r's latency as a multiple of other's. It is nearer to 1 by as much as chance could explain.
func (r reading) over(other reading) float64 {
	ratio, chance := r.latency/other.latency, 1+2*math.Sqrt(r.doubt+other.doubt)
	if ratio > 1 {
		return max(ratio/chance, 1)
	}
	return min(ratio*chance, 1)
}
