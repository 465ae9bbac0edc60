package server

// While memory is tight, messages that must be held whole take turns. Read all at
// once, a burst of them would fill the budget with parts, and none could finish.

import (
	"cmp"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

const (
	// earnest is how much of a message must have come before its claimed size is believed.
	earnest = 16 << 10
	// turnRate is what a peer must move each second to keep a turn, so that idle ones cannot hold up the line.
	turnRate = 64 << 10
	// turnTimeout is how long a message waits for its turn.
	turnTimeout = 30 * time.Second
	// Memory is freed on every loop and in small steps, so a waiter looks for itself, less and less often.
	firstLook, lastLook = 5 * time.Millisecond, 200 * time.Millisecond
)

// largeMessages is the process's state of these permits.
var largeMessages = newPermitPool()

type permitPool struct {
	queue   *semaphore.Semaphore // shares out half of the budget, first come first served
	granted atomic.Int64         // the size of the messages that have a permit
}

func newPermitPool() *permitPool {
	queue, _ := semaphore.New(semaphore.Config{Name: metrics.LargeMessages, Limit: 1, Queue: math.MaxInt, Timeout: turnTimeout}) // it is valid
	return &permitPool{queue: queue}
}

type turn struct {
	permit   *semaphore.Permit
	watch    *scheduler.Timer
	size     int  // that its message may reach
	reserved int  // the part of that which is not held yet
	replied  bool // its reply is queued, and counted as output
}

// isLarge reports whether a message takes turns. size is what it says that it has, or 0.
func isLarge(arrived, size int) bool {
	return arrived >= readAhead || arrived >= earnest && size > readAhead || arrived >= budget.SmallestPiece && budget.Exhausted()
}

// awaitTurn is called before a large message grows towards this size.
func (k *link) awaitTurn(t *scheduler.Task, size int) error {
	if !budget.Tight() {
		return nil
	}
	share := int(min(budget.Limit()/2, math.MaxInt))
	size = min(size, share)
	if k.hasTurn(size) {
		return nil
	}
	k.endTurn() // two that each kept a turn, and waited for a larger one, would deadlock
	if largeMessages.queue.Stats().Limit != share {
		_ = largeMessages.queue.SetLimit(share) // it is positive
	}
	uses := k.uses
	next, err := takeTurn(t, size, k.account.Bytes())
	if err != nil {
		return err
	}
	if k.uses != uses || k.turn != nil { // a stream's task can outlive its link
		next.end()
		return nil
	}
	next.watch = k.loop.SetInterval(time.Second, k.checkTurn)
	k.turn, k.moved = next, 0
	return nil
}

// hasTurn reports whether k's turn covers a message of this size. None needs more than half of the budget.
func (k *link) hasTurn(size int) bool {
	return k.turn != nil && int64(k.turn.size) >= min(int64(size), budget.Limit()/2)
}

// takeTurn awaits the head of the line, and then room for what is not held yet.
func takeTurn(t *scheduler.Task, size, held int) (*turn, error) {
	phases := seam.Open(t.Loop())
	due := phases.After(turnTimeout)
	next := &turn{size: size, reserved: max(size-held, 0)}
	budget.AddWaiters(1)
	permit, err := largeMessages.queue.Acquire(t, size)
	budget.AddWaiters(-1)
	if errors.Is(err, semaphore.ErrTimeout) {
		return nil, cmp.Or(t.Err(), errNoTurn)
	}
	// After any other refusal it needs only the room: a peer that has finished sending has little left to add.
	begun := false
	err = awaitMemory(t, func() bool {
		begun = next.begin()
		return begun || phases.Clock() >= due
	})
	if !begun {
		permit.Release()
		return nil, cmp.Or(err, errNoTurn)
	}
	next.permit = permit
	return next, nil
}

// begin reserves memory. An eighth of the budget, or one message, needs no room: the
// budget may be full of parts of messages, which only a turn lets finish.
func (t *turn) begin() bool {
	all := largeMessages.granted.Add(int64(t.size))
	if all <= max(int64(t.size), budget.Limit()/8) {
		budget.Reserve(t.reserved)
		return true
	}
	if budget.TryReserve(t.reserved, t.reserved < t.size) {
		return true
	}
	largeMessages.granted.Add(-int64(t.size))
	return false
}

// awaitMemory awaits a change in the budget that makes done report true.
func awaitMemory(t *scheduler.Task, done func() bool) error {
	if t.Err() != nil || done() {
		return t.Err()
	}
	budget.AddWaiters(1)
	defer budget.AddWaiters(-1)
	phases := seam.Open(t.Loop())
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		look := t.Loop().SetTimeout(pause, func() { phases.Wake(t) })
		err := phases.SuspendInQueue(t)
		look.Stop()
		if err != nil || done() {
			return err
		}
	}
}

// noteHeld keeps the reservation to what is not counted.
func (t *turn) noteHeld(held int) {
	left := max(t.size-held, 0)
	if t.replied {
		left = 0
	}
	budget.Reserve(left - t.reserved)
	t.reserved = left
}

// checkTurn takes the turn from a slow peer, whose message needs another to grow. In a crowded
// budget it keeps it, or turns would let in ever more that is then held for long.
func (k *link) checkTurn() {
	peersMove := k.wanting || k.flow.full() && !k.flow.closing()
	if peersMove && k.moved < turnRate && !budget.Crowded() {
		k.endTurn()
	}
	k.moved = 0
}

func (k *link) endTurn() {
	if k.turn != nil {
		k.turn.watch.Stop()
		k.turn.end()
		k.turn = nil
	}
}

func (t *turn) end() {
	budget.Reserve(-t.reserved)
	largeMessages.granted.Add(-int64(t.size))
	t.permit.Release()
}
