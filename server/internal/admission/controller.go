// Package admission decides when a request's handler may begin, whichever transport carries it.
//
// It has two steps. A request whose kind of work is queueing, on the loop or anywhere else, waits at the door, so
// that the queues behind the door stay short. That costs no request, so it can begin at the first sign. Only
// when the line at the door keeps growing, or its clients give up, are requests refused, and none of those has begun.
//
// Everything here is loop-only.
package admission

import (
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
)

const (
	// requestsPerTurn is how many connections a turn takes on. Requests of which as many fit in MaxLag are cheap.
	requestsPerTurn = 1024
	// clockEvery is how many requests may share a reading of the clock.
	clockEvery = 16
	// releasesPerTurn stays well below the length at which a chain of microtasks is said to starve I/O.
	releasesPerTurn = 256
)

// periods are the times that admission goes by. All are in proportion to MaxLag.
type periods struct {
	tick    time.Duration // between adjustments of the limits
	window  time.Duration // between looks at the trends
	turn    time.Duration // what costly handlers get before the loop polls again
	queue   time.Duration // the wait behind the door that a limit aims for
	wait    time.Duration // the wait at the door while requests are refused
	gaveUp  time.Duration // a FIN that comes sooner after its request is a half-close
	long    time.Duration // a second, by default
	longest time.Duration // the most that a request ever waits at the door
}

func periodsFor(maxLag time.Duration) periods {
	lag := min(maxLag, core.LongestDelay/300)
	return periods{
		tick: lag, window: lag * 5 / 2, turn: lag / 4, queue: lag * 2 / 5,
		wait: lag, gaveUp: 2 * lag, long: 10 * lag, longest: 300 * lag,
	}
}

// Controller admits the requests of one loop.
type Controller struct {
	periods
	loop     *core.Loop
	worker   int
	requests *metrics.RequestMeter // nil without metrics
	classes  classTable
	group    usage.Group
	runnable runnableGauge

	active []*class // those with recent requests
	lines  []*class // those with requests at the door
	trend  trend    // of all that have a line, together

	calls     uint
	tickedAt  time.Duration
	windowAt  time.Duration
	slowUntil time.Duration // a turn was long lately, so even quick classes are measured
	timer     timerwheel.Timer
	warnings  rate.Sometimes

	turnUntil  time.Duration // the end of the time that this turn has for the lines
	released   int           // from the lines, since the turn numbered releasedIn began
	releasedIn uint64
	releaseDue bool // a microtask is queued
	turnDue    bool // a line waits for the next turn

	onTimer, onRelease, onTurn seam.Runner
}

// New returns the controller of a worker's loop. requests counts its refusals, and may be nil.
func New(loop *core.Loop, worker int, maxLag time.Duration, marks *Marks, requests *metrics.RequestMeter) *Controller {
	c := &Controller{periods: periodsFor(maxLag), loop: loop, worker: worker, requests: requests, tickedAt: loop.Now(), windowAt: loop.Now()}
	c.classes = classTable{owner: c, marks: marks, byKey: map[classKey]*class{}}
	c.group.Turn, c.group.Cheap = c.turn, c.tick/requestsPerTurn
	c.warnings.Interval = 10 * time.Second
	c.onTimer, c.onRelease, c.onTurn = seam.Func(c.timerFired), seam.Func(c.release), seam.Func(c.beginTurn)
	return c
}

// now returns a recent reading of the clock, and first adjusts the limits if that is due.
func (c *Controller) now() time.Duration {
	c.calls++
	if c.calls%clockEvery == 0 {
		c.loop.Clock()
	}
	now, due := c.loop.Now(), c.tick
	if lag := now - c.loop.BlindFrom(); lag > c.turn {
		c.slowUntil = now + c.long
		// An overload makes each turn several times as long as the last, so it cannot wait for the next tick.
		if c.tickedAt < c.loop.PolledAt() && len(c.lines) == 0 {
			due = c.turn
		}
	}
	if now-c.tickedAt >= due {
		c.adjust(now)
	}
	return now
}

// turnIsSpent reports whether the loop should poll before it begins another costly handler.
func (c *Controller) turnIsSpent() bool {
	return c.loop.Now() >= max(c.loop.PolledAt()+c.turn, c.turnUntil)
}

// lineFormed follows a request's joining k's line.
func (c *Controller) lineFormed(k *class) {
	if k.waiting == 1 {
		c.lines = append(c.lines, k)
	}
	c.loop.ArmBy(&c.timer, c.tickedAt+c.tick, c.onTimer)
	if k.hasRoom() {
		c.awaitTurn(k)
	}
}

func (c *Controller) lineEnded(k *class) {
	i := slices.Index(c.lines, k)
	c.lines = slices.Delete(c.lines, i, i+1)
}

func (c *Controller) timerFired() {
	c.now()
	if len(c.lines) > 0 {
		c.loop.ArmBy(&c.timer, c.tickedAt+c.tick, c.onTimer)
	}
}

// awaitTurn leaves k's line until the loop's next turn.
func (c *Controller) awaitTurn(k *class) {
	k.window.heldByLoop = true
	if !c.turnDue {
		c.turnDue = true
		c.loop.PendNextTurn(c.onTurn)
	}
}

// beginTurn gives the lines their time, however long the turn's other work has taken.
func (c *Controller) beginTurn() {
	c.turnDue, c.turnUntil = false, c.loop.Clock()+c.turn
	c.releaseSoon()
}

func (c *Controller) releaseSoon() {
	if !c.releaseDue && len(c.lines) > 0 {
		c.releaseDue = true
		c.loop.QueueMicrotask(core.Job{Run: c.onRelease})
	}
}

// release lets one request in, and runs again once that one's handler has returned or awaits.
func (c *Controller) release() {
	c.releaseDue = false
	if c.releasedIn != c.loop.Turns() {
		c.releasedIn, c.released = c.loop.Turns(), 0
	}
	switch k := c.firstInLine(); {
	case k == nil:
	case c.turnIsSpent() && k.account.Costly() || c.released >= releasesPerTurn:
		for _, k := range c.lines {
			if k.hasRoom() {
				c.awaitTurn(k)
			}
		}
	default:
		c.released++
		k.line.Front().Value.endWait(admitted)
		c.releaseSoon()
	}
}

// firstInLine returns the most important class that has room, and among equals the one that has had least of the loop lately.
func (c *Controller) firstInLine() (first *class) {
	for _, k := range c.lines {
		switch {
		case !k.hasRoom():
		case first == nil, k.priority > first.priority, k.priority == first.priority && k.recentLoopTime() < first.recentLoopTime():
			first = k
		}
	}
	return first
}

// count records a request that was refused, or dropped for its client's leaving.
func (c *Controller) count(tk *Ticket, reason metrics.ShedReason) {
	route := metrics.NoRoute
	if tk.route != nil && *tk.route != "" {
		route = *tk.route
	}
	if c.requests != nil {
		c.requests.Shed(route, reason)
	}
	c.warnings.Do(func() {
		c.loop.Logger().Warn("a loop is overloaded: shedding requests with 503", "worker", c.worker, "route", route, "reason", string(reason))
	})
}
