package stall

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/metrics"
)

const (
	stalledMessage = "a callback stalled a loop"

	keptStalls = 16
	// logOngoingAfter is how long a stall may go on before it is logged without waiting for its end.
	logOngoingAfter = time.Second
	// Each cause may be logged logBurst times at once, and then once in logEvery.
	logBurst = 3
	logEvery = 10 * time.Second
)

// Record counts a loop's stalls, keeps the last few, and logs some.
type Record struct {
	// These belong to the check that is under way.
	clock        func() time.Duration
	log          *slog.Logger
	worker       int
	logLimits    map[metrics.Cause]*logLimit
	starvedUntil time.Duration

	mu     sync.Mutex
	total  int64
	counts map[metrics.Cause]int64
	recent []*entry
}

type logLimit struct {
	limiter    *rate.Limiter
	suppressed int
}

type entry struct {
	metrics.Stall
	logged, stackLogged bool
}

func (r *Record) init(meter *metrics.LoopMeter, log *slog.Logger) {
	r.clock, r.log, r.worker = meter.Clock, log, -1
	r.logLimits, r.counts = map[metrics.Cause]*logLimit{}, map[metrics.Cause]int64{}
	for _, cause := range []metrics.Cause{metrics.Computing, metrics.Blocked, metrics.Starved} {
		r.logLimits[cause], r.counts[cause] = &logLimit{limiter: rate.NewLimiter(rate.Every(logEvery), logBurst)}, 0
	}
}

// SetWorker names the loop in reports and profiles, before it runs.
func (r *Record) SetWorker(id int) { r.worker = id }

// Read returns the counts and the last stalls. It is safe from any goroutine.
func (r *Record) Read() (counts map[metrics.Cause]int64, recent []metrics.Stall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.recent {
		recent = append(recent, e.Stall)
	}
	return maps.Clone(r.counts), recent
}

func (r *Record) open(cause metrics.Cause, began time.Duration) *entry {
	lasted := r.clock() - began
	r.mu.Lock()
	defer r.mu.Unlock()
	r.total++
	r.counts[cause]++
	e := &entry{Stall: metrics.Stall{Number: r.total, Began: time.Now().Add(-lasted), Duration: lasted, Cause: cause}}
	r.recent = append(r.recent, e)
	if len(r.recent) > keptStalls {
		r.forgetOne()
	}
	return e
}

// blame opens the stall of s, or corrects its cause. The counts keep the first cause, as a counter cannot fall.
func (r *Record) blame(s *watchedCall, cause metrics.Cause) {
	if cause == metrics.Starved {
		return
	}
	if s.stall == nil {
		s.stall = r.open(cause, s.began)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.stall.Cause = cause
}

// forgetOne lets starvation have half of the room at most, as it would soon push out every stack.
func (r *Record) forgetOne() {
	isStarved := func(e *entry) bool { return e.Cause == metrics.Starved }
	victim := slices.IndexFunc(r.recent, func(e *entry) bool { return !isStarved(e) })
	if blamed := slices.DeleteFunc(slices.Clone(r.recent), isStarved); len(blamed) <= keptStalls/2 {
		victim = slices.IndexFunc(r.recent, isStarved)
	}
	r.recent = slices.Delete(r.recent, victim, victim+1)
}

func (r *Record) update(e *entry, s *watchedCall, ongoing bool) {
	r.mu.Lock()
	e.Duration, e.Ongoing = s.seenAt-s.began, ongoing
	e.Phase, e.Route, e.Callback, e.Stack = s.pulse.Phase().String(), s.route, s.stack.callback, s.stack.text
	r.mu.Unlock()
	r.starvedUntil = s.seenAt
	switch {
	case e.logged && !ongoing:
		r.write(e, "a stalled loop is turning again", r.describe(e))
	case !e.logged && (!ongoing || e.Duration >= logOngoingAfter && r.logLimits[e.Cause].limiter.Tokens() >= 1):
		r.report(e, stalledMessage)
	case e.logged && e.Stack != "" && !e.stackLogged: // it may never end
		r.write(e, stalledMessage, r.describe(e))
	}
}

func (r *Record) recordStarved(s span) {
	e := r.open(metrics.Starved, s.from)
	r.mu.Lock()
	e.Duration, r.starvedUntil = s.to-s.from, s.to
	r.mu.Unlock()
	r.report(e, "a loop was starved of a processor")
}

func (r *Record) report(e *entry, message string) {
	logLimit := r.logLimits[e.Cause]
	e.logged = logLimit.limiter.Allow()
	if !e.logged {
		logLimit.suppressed++
		return
	}
	attrs := r.describe(e)
	if logLimit.suppressed > 0 {
		attrs, logLimit.suppressed = append(attrs, slog.Int("suppressed", logLimit.suppressed)), 0
	}
	r.write(e, message, attrs)
}

// write adds the stack once. It may be captured only after the first line.
func (r *Record) write(e *entry, message string, attrs []slog.Attr) {
	if e.Stack != "" && !e.stackLogged {
		attrs, e.stackLogged = append(attrs, slog.String("stack", e.Stack)), true
	}
	r.log.LogAttrs(context.Background(), slog.LevelWarn, message, attrs...)
}

func (r *Record) describe(e *entry) (attrs []slog.Attr) {
	if r.worker >= 0 {
		attrs = append(attrs, slog.Int("worker", r.worker))
	}
	for _, known := range [][2]string{{"cause", string(e.Cause)}, {"route", e.Route}, {"callback", e.Callback}, {"phase", e.Phase}} {
		if known[1] != "" {
			attrs = append(attrs, slog.String(known[0], known[1]))
		}
	}
	attrs = append(attrs, slog.Duration("duration", e.Duration.Round(time.Millisecond)))
	if e.Ongoing {
		attrs = append(attrs, slog.Bool("ongoing", true))
	}
	return attrs
}
