package bench

import (
	"cmp"
	"context"
	"time"
)

// recording follows a stage, an interval at a time.
type recording struct {
	group     *workerGroup
	warmingUp bool
	stage     stage
	length    time.Duration // forever, if only a count of requests ends it
	finished  chan time.Duration

	elapsed       time.Duration // at the last collect
	published     time.Duration // the end of the timeline
	afterEnd      time.Duration // spent in countLastLosses
	latest, total *tally
	timeline      []Interval
	interrupted   bool
}

// newRecording begins the stage.
func newRecording(g *workerGroup, warmingUp bool) *recording {
	r := &recording{group: g, warmingUp: warmingUp, latest: newTally(), total: newTally()}
	if from := g.now(); warmingUp {
		// Its load goes on until the measurement takes over.
		r.length, r.stage = g.plan.Warmup, stage{from: from, until: forever}
	} else {
		r.length = cmp.Or(g.plan.Duration, forever)
		r.stage = stage{from, from + r.length, g.plan.Requests}
	}
	if r.stage.requests > 0 {
		r.finished = make(chan time.Duration, len(g.workers))
	}
	g.each(func(_ int, w *worker) { w.begin(r.stage, r.finished) })
	return r
}

// follow publishes an interval only once half of the next has passed. If the stage ends before
// that, the rest joins the interval, since the rate of a short one would be mostly chance.
func (r *recording) follow(ctx context.Context) {
	var lastFinish time.Duration
	for working := len(r.group.workers); r.elapsed < r.length; {
		due, act := r.nextStep()
		select {
		case <-time.After(r.stage.from + due - r.group.now()):
			if len(r.finished) == 0 { // otherwise the stage may be over already
				act()
			}
		case at := <-r.finished:
			lastFinish = max(lastFinish, at)
			working--
			if working == 0 {
				scheduled := r.scheduledLength()
				r.endAt(func() time.Duration { return max(lastFinish, r.stage.from+r.elapsed) })
				r.elapsed = max(r.elapsed, scheduled)
			}
		case <-ctx.Done():
			r.interrupted = r.group.now() < r.stage.until
			r.endAt(r.group.now)
		}
	}
	if r.group.plan.target.protocol == protocolUDP && !r.warmingUp {
		r.countLastLosses(ctx)
	}
	r.publish()
}

// countLastLosses keeps a run from overlooking the datagrams that were lost within a Timeout of its end.
func (r *recording) countLastLosses(ctx context.Context) {
	from := r.group.now()
	r.group.awaitDatagrams(ctx)
	r.group.collect(r.latest)
	r.afterEnd = r.group.now() - from
}

// nextStep returns what to do next, and at what time since the stage began.
func (r *recording) nextStep() (due time.Duration, act func()) {
	step := r.group.plan.Interval
	halfway := r.elapsed + step/2
	if r.published < r.elapsed && halfway <= r.length {
		return halfway, r.publish
	}
	return min(halfway.Truncate(step)+step, r.length), r.collect
}

// scheduledLength is the time that a count of requests takes at a fixed rate. It includes the
// gap after the last request, or three requests at two a second would measure as three a second.
func (r *recording) scheduledLength() time.Duration {
	if r.group.plan.Rate == 0 {
		return 0
	}
	return time.Duration(min(float64(r.stage.requests)*float64(time.Second)/r.group.plan.Rate, float64(r.length)))
}

// endAt asks for the time on each loop, so that a busy one counts nothing after its end.
func (r *recording) endAt(when func() time.Duration) {
	r.group.each(func(_ int, w *worker) { w.stop(when()) })
	r.collect()
	r.length = r.elapsed
}

func (r *recording) collect() { r.elapsed = r.group.collect(r.latest) - r.stage.from }

// publish makes an interval of what has been collected.
func (r *recording) publish() {
	if r.elapsed == r.published && r.latest.Total() == 0 {
		return
	}
	p, last := r.group.plan, r.latest.interval(r.published, r.elapsed)
	r.total.take(r.latest)
	r.timeline, r.published = append(r.timeline, last), r.elapsed
	if p.OnProgress == nil {
		return
	}
	done := float64(r.elapsed) / float64(r.length)
	if r.stage.requests > 0 {
		done = max(done, float64(r.total.Total())/float64(r.stage.requests))
	}
	p.OnProgress(Progress{WarmingUp: r.warmingUp, Elapsed: r.elapsed, Done: min(done, 1), Rate: p.Rate, Counts: r.total.Counts, Last: last})
}
