package metrics

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
)

// Timeline follows one request after another, and sorts their time into activities. It is loop-only.
// End and Wait need it to be open.
type Timeline struct {
	meter *RequestMeter // nil between requests
	loop  *LoopMeter
	node  list.Node[*Timeline]

	// While the request waits, the meter's lock guards these.
	route    string
	activity Activity
	since    time.Duration
	spent    [activities]time.Duration
	queueing *Queueing // may be nil
	poolCall *Passage  // may be nil

	awaited     Activity // as its task knows it
	streaming   bool
	clientWaits int
}

// Queueing is the waits for permits of a goroutine that works for a request. It is safe from any goroutine.
type Queueing struct{ waiting, waited atomic.Int64 }

// Enter precedes such a wait, and returns the time for Leave.
func (q *Queueing) Enter() time.Duration {
	q.waiting.Add(1)
	return Uptime()
}

// Leave follows it.
func (q *Queueing) Leave(entered time.Duration) {
	q.waited.Add(int64(Uptime() - entered))
	q.waiting.Add(-1)
}

// Begin starts to follow a request. now is the loop's last reading of the clock.
func (t *Timeline) Begin(meter *RequestMeter, loop *LoopMeter, now time.Duration) {
	t.meter, t.loop, t.activity, t.since, t.streaming = meter, loop, Running, now, false
	t.spent = [activities]time.Duration{Lag: now - loop.WokeAt()}
}

// Open reports whether a request is being followed.
func (t *Timeline) Open() bool { return t != nil && t.meter != nil }

// End records the request. Its task may still be waiting, as when a timeout answers for it.
func (t *Timeline) End(route string, status int, now time.Duration) {
	t.Resume(Running, now)
	t.switchTo(Running, now)
	if t.poolCall != nil {
		t.Offload(nil)
	}
	t.Delegate(nil)
	t.meter.record(route, status, &t.spent)
	t.meter = nil
}

// Stream makes the request's later waits count as [Stream], which is not slowness.
func (t *Timeline) Stream() {
	t.streaming = true
	t.review()
}

// AwaitClient changes the count of the request's tasks that wait for its client.
func (t *Timeline) AwaitClient(delta int) {
	t.clientWaits += delta
	t.review()
}

// Wait precedes the suspension of the request's task.
func (t *Timeline) Wait(route string, awaited Activity, now time.Duration) {
	t.route, t.awaited, t.node.Value = route, awaited, t
	t.switchTo(t.waitKind(), now)
	t.meter.mu.Lock()
	defer t.meter.mu.Unlock()
	t.meter.waiting.PushBack(&t.node)
}

// Resume follows it. Nobody knows just when the wait was over, so all the time for which
// the loop could not have noticed counts as lag. Otherwise a stall would look like a slow dependency.
// It does nothing if the request ended during the wait.
func (t *Timeline) Resume(next Activity, now time.Duration) {
	if t.node.Linked() {
		t.endWait(next, now)
	}
}

func (t *Timeline) endWait(next Activity, now time.Duration) {
	t.meter.mu.Lock()
	t.meter.waiting.Remove(&t.node)
	t.meter.mu.Unlock()
	if next != Compute { // a slice waits for the loop by design
		t.switchTo(Lag, max(t.since, t.loop.heldFrom))
	}
	t.switchTo(next, now)
}

// Delegate says that, until the next call or the end, the task waits for a goroutine, which may itself wait in q.
func (t *Timeline) Delegate(q *Queueing) {
	if !t.Open() {
		return
	}
	if t.queueing != nil {
		t.move(Dependency, Queue, time.Duration(t.queueing.waited.Load()))
	}
	t.queueing = q
}

// Offload says that, until it is called with nil, the task waits for p, which may be in its pool's queue.
func (t *Timeline) Offload(p *Passage) {
	if !t.Open() {
		return
	}
	if t.poolCall != nil {
		t.move(t.waitKind(), Queue, t.poolCall.timeQueued())
	}
	t.poolCall = p
}

func (t *Timeline) move(from, to Activity, d time.Duration) {
	d = min(d, t.spent[from])
	t.spent[from] -= d
	t.spent[to] += d
}

// awaits returns what the request is waiting for. The caller holds the meter's lock.
func (t *Timeline) awaits() Activity {
	if t.activity == Dependency && t.queueing != nil && t.queueing.waiting.Load() > 0 || t.poolCall != nil && t.poolCall.queued.Load() == 0 {
		return Queue
	}
	return t.activity
}

func (t *Timeline) waitKind() Activity {
	switch {
	case t.awaited != Dependency:
		return t.awaited
	case t.clientWaits > 0:
		return Client
	case t.streaming:
		return Stream
	default:
		return Dependency
	}
}

// review follows a change that another task or a callback may have made during a wait.
func (t *Timeline) review() {
	if t.node.Linked() {
		t.meter.mu.Lock()
		defer t.meter.mu.Unlock()
		t.switchTo(t.waitKind(), t.loop.Clock())
	}
}

func (t *Timeline) switchTo(next Activity, now time.Duration) {
	t.spent[t.activity] += now - t.since
	t.activity, t.since = next, now
}
