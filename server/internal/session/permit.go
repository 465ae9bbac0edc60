package session

// While memory is tight, messages that must be held whole need a permit. Read all at
// once, a burst of them would fill the budget with parts, and none could finish.

import (
	"cmp"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

const (
	// TrustedPrefix is how much of a message must have come before its claimed size is believed.
	TrustedPrefix = 16 << 10
	// minPermitRate is what a peer must move each second to keep a permit, so that idle ones cannot hold up the line.
	minPermitRate = 64 << 10
	// permitTimeout is how long a message waits for its permit.
	permitTimeout = 30 * time.Second
	// Memory is freed on every loop and in small steps, so a waiter polls, less and less often.
	firstPoll = 5 * time.Millisecond
	// LongestPoll is the longest pause between two of those polls.
	LongestPoll = 200 * time.Millisecond
)

// largeMessages is the process's state of these permits.
var largeMessages = newPermitPool()

type permitPool struct {
	queue   *semaphore.Semaphore // shares out half of the budget, first come first served
	granted atomic.Int64         // the size of the messages that have a permit
}

func newPermitPool() *permitPool {
	queue, _ := semaphore.New(semaphore.Config{Name: metrics.LargeMessages, Limit: 1, Queue: math.MaxInt, Timeout: permitTimeout, FullWaits: true}) // it is valid
	return &permitPool{queue: queue}
}

type largeMessagePermit struct {
	share    *semaphore.Permit
	watch    *scheduler.Timer
	size     int  // that its message may reach
	reserved int  // the part of that which is not held yet
	replied  bool // its reply is queued, and counted as output
}

// IsLarge reports whether a message needs a permit. size is what it says that it has, or 0.
func IsLarge(arrived, size int) bool {
	return arrived >= ReadAhead || arrived >= TrustedPrefix && size > ReadAhead || arrived >= budget.SmallestPiece && budget.Exhausted()
}

// AwaitPermit is called before a large message grows towards this size.
func (s *Session) AwaitPermit(t *scheduler.Task, size int) error {
	if !budget.Tight() {
		return nil
	}
	share := int(min(budget.Limit()/2, math.MaxInt))
	size = min(size, share)
	if s.hasPermit(size) {
		return nil
	}
	s.releasePermit() // two that each kept a permit, and waited for a larger one, would deadlock
	if largeMessages.queue.Stats().Limit != share {
		_ = largeMessages.queue.SetLimit(share) // it is positive
	}
	uses := s.uses
	next, err := acquirePermit(t, size, s.account.Bytes())
	if err != nil {
		return err
	}
	if s.uses != uses || s.permit != nil { // a stream's task can outlive its session
		next.end()
		return nil
	}
	next.watch = s.Loop.SetInterval(time.Second, s.checkPermit)
	s.permit, s.moved = next, 0
	return nil
}

// hasPermit reports whether s's permit covers a message of this size. None needs more than half of the budget.
func (s *Session) hasPermit(size int) bool {
	return s.permit != nil && int64(s.permit.size) >= min(int64(size), budget.Limit()/2)
}

// acquirePermit awaits the head of the line, and then room for what is not held yet.
func acquirePermit(t *scheduler.Task, size, held int) (*largeMessagePermit, error) {
	loop := tasks.Core(t.Loop())
	due := loop.After(permitTimeout)
	next := &largeMessagePermit{size: size, reserved: max(size-held, 0)}
	budget.AddWaiters(1)
	permit, err := largeMessages.queue.Acquire(t, size)
	budget.AddWaiters(-1)
	if errors.Is(err, semaphore.ErrTimeout) {
		return nil, cmp.Or(t.Err(), ErrPermitTimeout)
	}
	// After any other refusal it needs only the room: a peer that has finished sending has little left to add.
	begun := false
	err = AwaitMemory(t, func() bool {
		begun = next.begin()
		return begun || loop.Clock() >= due
	})
	if !begun {
		permit.Release()
		return nil, cmp.Or(err, ErrPermitTimeout)
	}
	next.share = permit
	return next, nil
}

// begin reserves memory. An eighth of the budget, or one message, needs no room: the
// budget may be full of parts of messages, which only a permit lets finish.
func (t *largeMessagePermit) begin() bool {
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

// AwaitMemory awaits a change in the budget that makes done report true.
func AwaitMemory(t *scheduler.Task, done func() bool) error {
	if t.Err() != nil || done() {
		return t.Err()
	}
	budget.AddWaiters(1)
	defer budget.AddWaiters(-1)
	for pause := firstPoll; ; pause = min(2*pause, LongestPoll) {
		poll := t.Loop().SetTimeout(pause, func() { tasks.Wake(t) })
		err := tasks.SuspendInQueue(t)
		poll.Stop()
		if err != nil || done() {
			return err
		}
	}
}

// noteHeld keeps the reservation to what is not counted.
func (t *largeMessagePermit) noteHeld(held int) {
	left := max(t.size-held, 0)
	if t.replied {
		left = 0
	}
	budget.Reserve(left - t.reserved)
	t.reserved = left
}

// checkPermit takes the permit from a slow peer, whose message needs another to grow. In a crowded
// budget it keeps it, or permits would let in ever more that is then held for long.
func (s *Session) checkPermit() {
	peersMove := s.AwaitsInput || s.flow.Full() && !s.flow.Closing()
	if peersMove && s.moved < minPermitRate && !budget.Crowded() {
		s.releasePermit()
	}
	s.moved = 0
}

func (s *Session) releasePermit() {
	if s.permit != nil {
		s.permit.watch.Stop()
		s.permit.end()
		s.permit = nil
	}
}

func (t *largeMessagePermit) end() {
	budget.Reserve(-t.reserved)
	largeMessages.granted.Add(-int64(t.size))
	t.share.Release()
}
