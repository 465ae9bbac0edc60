package cluster

import (
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/list"
)

// inboxSize bounds the connections that wait for one worker.
const inboxSize = 1024

// inbox carries connections from an acceptLoop to a worker. Both take from it one
// at a time, so a connection is never held by a loop that is not running.
type inbox struct {
	mu       sync.Mutex
	conns    list.Ring[accepted]
	notified bool // the worker will look, until it finds nothing
}

func (in *inbox) len() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.conns.Len()
}

func (in *inbox) put(a accepted) (mustNotify bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.conns.Push(a)
	mustNotify, in.notified = !in.notified, true
	return mustNotify
}

func (in *inbox) take() (a accepted, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.conns.Len() == 0 {
		in.notified = false
		return accepted{}, false
	}
	return in.conns.Pop(), true
}

// loopTarget is a worker of this process as a [balance.Target].
type loopTarget struct {
	*Worker
	from *acceptLoop
}

func (t loopTarget) Load() int     { return t.load() }
func (t loopTarget) Pending() int  { return t.inbox.len() }
func (t loopTarget) Stalled() bool { return t.stalled() }
func (loopTarget) Refresh()        {}

func (t loopTarget) Room(accepted) balance.Room {
	if t.hasRoom() {
		return balance.Free
	}
	return balance.Full
}

func (t loopTarget) Send(c accepted, _ time.Duration) {
	t.assigned.Add(1)
	if t.loop == t.from.loop {
		t.admit(c)
	} else if mustWake := t.inbox.put(c); mustWake {
		t.post(t.admitBatch)
	}
}

// Recall takes one connection at a time, as the worker may recover, or the others fill up.
func (t loopTarget) Recall() {
	balancer := t.from.balancer
	isAvailable := func(other loopTarget) bool { return other.hasRoom() && !other.stalled() }
	for n := t.inbox.len(); n > 0 && t.stalled() && slices.ContainsFunc(balancer.Targets, isAvailable); n-- {
		if c, ok := t.inbox.take(); ok {
			t.assigned.Add(-1)
			balancer.Place(c)
		}
	}
}
