package admission

import (
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
)

// shortestLine is how many may always wait, so that a slow handler has a successor at hand.
const shortestLine = 4

// class is the requests of one loop that are likely to cost the same: those of a route, or of one shape of path beneath it.
type class struct {
	owner    *Controller
	priority priority
	account  usage.Account
	listed   bool   // among its owner's active classes
	merged   *class // takes its requests for the time of an overload; may be nil
	mergedAt time.Duration

	inFlight int
	limit    float64            // on inFlight, or 0
	cause    metrics.ShedReason // of the limit
	cutAt    time.Duration      // when clients' giving up last lowered it

	line      list.List[*Ticket]
	waiting   int
	linedAt   time.Duration // when a request last left the line
	abandoned list.List[*Ticket]

	// Since the last tick.
	ended      int
	flightTime time.Duration // of all requests together
	countedTo  time.Duration

	// As of the last tick.
	last            usage.Reading
	onLoop, offLoop float64       // the part of the time that it uses of each, on average
	rate            float64       // requests that end in a second
	fastest         time.Duration // of all its answers, and so about the time of one that did not queue
	quick           bool          // so many end so soon that they are not worth measuring

	// Since the last look at the trend.
	window window

	trend         trend
	patience      time.Duration // how long clients wait before they give up
	fastestSlow   time.Duration // the least of the windows' fastest answers that took half of that or more, under a dependency's limit
	refuseUntil   time.Duration
	desertedUntil time.Duration
}

func (k *class) hasRoom() bool { return k.limit == 0 || float64(k.inFlight) < k.limit }

func (k *class) mustWait() bool {
	if k.limit > 0 && (k.waiting > 0 || !k.hasRoom()) {
		return true
	}
	// A cheap request passes a line that a stall has left. Pipelined ones would each wait and be sent apart, which keeps the line alive.
	return k.account.Costly() && (k.waiting > 0 || k.owner.turnDue || k.owner.turnIsSpent())
}

func (k *class) recentLoopTime() time.Duration { return k.last.OnLoop + k.account.OnLoop() }

func (k *class) changeInFlight(delta int, now time.Duration) {
	k.flightTime += time.Duration(k.inFlight) * (now - k.countedTo)
	k.inFlight, k.countedTo = k.inFlight+delta, now
}

func (k *class) refusing() bool { return k.owner.loop.Now() < k.refuseUntil }

// deserted reports whether handlers whose clients have given up are cancelled.
func (k *class) deserted() bool {
	return k.refusing() || k.owner.loop.Now() < k.desertedUntil || k.merged != nil && k.merged.deserted()
}

// longestLine is how many can wait while requests are refused, and still begin in time.
func (k *class) longestLine() int { return max(int(k.rate*k.owner.wait.Seconds()), shortestLine) }

// oldestWait returns how long the first in line has waited, or 0.
func (k *class) oldestWait() time.Duration {
	if k.waiting == 0 {
		return 0
	}
	return k.owner.loop.Now() - k.line.Front().Value.arrived
}

func (k *class) refuse(tk *Ticket) {
	k.refuseUntil = k.owner.loop.Now() + k.owner.long/2
	if k.limit == 0 || k.hasRoom() && k.window.heldByLoop {
		k.owner.count(tk, metrics.ShedLoop)
	} else {
		k.owner.count(tk, k.cause)
	}
}

// refuseOverdue refuses those that have waited too long at the door, the oldest first.
func (k *class) refuseOverdue() {
	c := k.owner
	for k.oldestWait() > c.longest || k.refusing() && (k.oldestWait() > 2*c.wait || k.waiting > 2*k.longestLine()) {
		tk := k.line.Front().Value
		tk.endWait(refused)
		k.refuse(tk)
	}
}

// noteGivingUp is told whether the request had begun, under the present limit.
func (k *class) noteGivingUp(patience time.Duration, underLimit bool) {
	k.window.gaveUp++
	if underLimit {
		k.window.gaveUpInFlight++
	}
	if k.trend.gaveUp+k.window.gaveUp == 1 {
		k.patience = patience
	}
	k.patience += (patience - k.patience) / 8
}

func (k *class) cancelAbandoned() {
	for k.abandoned.Front() != nil && k.deserted() {
		tk := k.abandoned.PopFront().Value
		tasks.Cancel(tk.task, ErrShed)
		k.owner.count(tk, metrics.ShedAbandoned)
	}
}
