package bench

import (
	"cmp"
	"context"
	"time"
)

// recording follows a stage, an interval at a time.
type recording struct {
	crew      *crew
	warmingUp bool
	stage     stage
	length    time.Duration // forever, if only a count of requests ends it
	finished  chan time.Duration

	elapsed       time.Duration
	latest, total *tally
	timeline      []Interval
	interrupted   bool
}

// newRecording begins the stage.
func newRecording(c *crew, warmingUp bool) *recording {
	r := &recording{crew: c, warmingUp: warmingUp, latest: newTally(), total: newTally()}
	if from := c.now(); warmingUp {
		// Its load goes on until the measurement takes over.
		r.length, r.stage = c.plan.Warmup, stage{from: from, until: forever}
	} else {
		r.length = cmp.Or(c.plan.Duration, forever)
		r.stage = stage{from, from + r.length, c.plan.Requests}
	}
	if r.stage.requests > 0 {
		r.finished = make(chan time.Duration, len(c.workers))
	}
	c.each(func(_ int, w *worker) { w.begin(r.stage, r.finished) })
	return r
}

func (r *recording) follow(ctx context.Context) {
	var lastFinish time.Duration
	for working := len(r.crew.workers); r.elapsed < r.length; {
		select {
		case <-time.After(r.stage.from + r.nextHarvest() - r.crew.now()):
			r.harvest()
		case at := <-r.finished:
			lastFinish = max(lastFinish, at)
			if working--; working == 0 {
				r.endAt(func() time.Duration { return max(lastFinish, r.stage.from+r.elapsed) })
			}
		case <-ctx.Done():
			r.interrupted = r.crew.now() < r.stage.until
			r.endAt(r.crew.now)
		}
	}
}

// nextHarvest leaves no sliver of an interval at the end, whose rate would be mostly chance.
func (r *recording) nextHarvest() time.Duration {
	step := r.crew.plan.Interval
	if next := r.elapsed.Truncate(step) + step; next+step/2 <= r.length {
		return next
	}
	return r.length
}

// endAt asks for the time on each loop, so that a busy one counts nothing after its end.
func (r *recording) endAt(when func() time.Duration) {
	r.crew.each(func(_ int, w *worker) { w.stop(when()) })
	r.harvest()
	r.length = r.elapsed
}

func (r *recording) harvest() {
	p, before := r.crew.plan, r.elapsed
	r.elapsed = r.crew.harvest(r.latest) - r.stage.from
	if r.elapsed == before && r.latest.Total() == 0 {
		return
	}
	last := r.latest.interval(before, r.elapsed)
	r.total.take(r.latest)
	r.timeline = append(r.timeline, last)
	if p.OnProgress == nil {
		return
	}
	done := float64(r.elapsed) / float64(r.length)
	if r.stage.requests > 0 {
		done = max(done, float64(r.total.Total())/float64(r.stage.requests))
	}
	p.OnProgress(Progress{WarmingUp: r.warmingUp, Elapsed: r.elapsed, Done: min(done, 1), Rate: p.Rate, Counts: r.total.Counts, Last: last})
}
