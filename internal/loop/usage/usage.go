// Package usage measures what one kind of work takes from a loop and from the goroutines that
// serve it, and how much of that work waits in each queue. Admission decides from it.
package usage

import (
	"sync"
	"sync/atomic"
	"time"
)

// Queue is a place where work waits for a processor.
type Queue uint8

// The queues.
const (
	Loop       Queue = iota // a task that could resume, and was postponed
	Slices                  // a sliced job between its slices
	Pool                    // an offloaded call that has not begun
	Goroutines              // an http.Handler that has not begun
	Queues                  // not a queue, and so their number
)

// OnLoop reports whether the loop is what serves q.
func (q Queue) OnLoop() bool { return q <= Slices }

// Group is the accounts of one loop.
type Group struct {
	// Turn is the time that costly work gets before the loop polls again.
	Turn time.Duration
	// Cheap is the longest that a task may usually run without an await, and not be costly.
	Cheap time.Duration

	mu     sync.Mutex
	latest *Job // the last to begin, while it runs
	since  time.Time
}

// Account is the usage of one kind of work. Its methods are loop-only.
type Account struct {
	group    *Group
	onLoop   time.Duration
	usualRun time.Duration // a moving average

	// The group's lock guards the rest.
	queues  [Queues]queue
	offLoop time.Duration
	running int
}

type queue struct {
	Waits
	length    int
	countedTo time.Time
}

func (q *queue) change(delta int, now time.Time) {
	if q.length > 0 {
		q.Time += time.Duration(q.length) * now.Sub(q.countedTo)
	}
	q.length, q.countedTo = q.length+delta, now
	if delta < 0 {
		q.Ended++
	}
}

// Waits is the waiting in one queue.
type Waits struct {
	Time  time.Duration // of all together, with those that go on
	Ended int
}

// Reading is an account's usage since it was last read.
type Reading struct {
	Waits  [Queues]Waits
	OnLoop time.Duration
	// OffLoop is the time for which one of its jobs was the group's latest to begin, and had not ended. Go does not tell a
	// goroutine's processor time. But where jobs queue, the next begins as soon as one blocks, so only computing adds up.
	OffLoop time.Duration
	// Running is a gauge of the jobs that have begun.
	Running int
}

// Init must precede any other call.
func (a *Account) Init(g *Group) { a.group = g }

// Ran adds one run of a task on the loop.
func (a *Account) Ran(d time.Duration) {
	a.onLoop += d
	a.usualRun += (min(d, a.group.Turn) - a.usualRun) / 16
}

// Costly reports whether enough of its tasks could make a turn long.
func (a *Account) Costly() bool { return a.usualRun > a.group.Cheap }

// Turn returns its group's.
func (a *Account) Turn() time.Duration { return a.group.Turn }

// OnLoop returns the time on the loop since the last reading.
func (a *Account) OnLoop() time.Duration { return a.onLoop }

// Read returns the usage, and starts afresh.
func (a *Account) Read(now time.Time) Reading {
	g := a.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.setLatest(g.latest, now)
	r := Reading{OnLoop: a.onLoop, OffLoop: a.offLoop, Running: a.running}
	a.onLoop, a.offLoop = 0, 0
	for i := range a.queues {
		q := &a.queues[i]
		q.change(0, now)
		r.Waits[i], q.Waits = q.Waits, Waits{}
	}
	return r
}

func (g *Group) setLatest(j *Job, now time.Time) {
	if g.latest != nil {
		g.latest.account.offLoop += max(now.Sub(g.since), 0)
	}
	g.latest, g.since = j, now
}

var running atomic.Int64

// Running returns how many jobs of the whole process have begun and not ended. It is safe from any goroutine.
func Running() int { return int(running.Load()) }

// Job is one stay in a queue, and the run on a goroutine that may follow. Its methods
// are safe from any goroutine, one at a time, and do nothing if it is nil.
type Job struct {
	account *Account
	queue   Queue
	begun   bool
}

// Enqueue returns a job that waits in q, or nil if a is nil. [Job.End] must follow.
func (a *Account) Enqueue(q Queue) *Job {
	if a == nil {
		return nil
	}
	a.group.mu.Lock()
	defer a.group.mu.Unlock()
	a.queues[q].change(1, time.Now())
	return &Job{account: a, queue: q}
}

// Account returns the one that j, which must not be nil, is charged to.
func (j *Job) Account() *Account { return j.account }

// Begin notes that j has left its queue to run on a goroutine.
func (j *Job) Begin() {
	if j == nil {
		return
	}
	a := j.account
	a.group.mu.Lock()
	defer a.group.mu.Unlock()
	now := time.Now()
	a.queues[j.queue].change(-1, now)
	a.group.setLatest(j, now)
	j.begun = true
	a.running++
	running.Add(1)
}

// End notes that j has returned, or has left its queue without a Begin.
func (j *Job) End() {
	if j == nil {
		return
	}
	a := j.account
	a.group.mu.Lock()
	defer a.group.mu.Unlock()
	if !j.begun {
		a.queues[j.queue].change(-1, time.Now())
		return
	}
	if a.group.latest == j {
		a.group.setLatest(nil, time.Now())
	}
	a.running--
	running.Add(-1)
}
