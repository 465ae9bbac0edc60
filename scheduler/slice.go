package scheduler

import (
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/usage"
	"github.com/rota/rota/internal/metrics"
)

const (
	// longestSlicing keeps one stall from earning the slices a stall of their own.
	longestSlicing = 25 * time.Millisecond
	// Checkpoints that come closer together than closeCheckpoints share a reading
	// of the clock, which would otherwise cost more than the work between them.
	closeCheckpoints = time.Microsecond
	mostUntimed      = 3
)

// slicer shares a turn's budget among the tasks that wait to compute.
type slicer struct {
	budget time.Duration
	// A job begins in fresh, so that a short one need not wait for a round of the long ones.
	fresh, rotation list.List[*Task]
	jobs            int // in both

	until     time.Duration // the end of the running slice; 0 outside one
	readAt    time.Duration // when a checkpoint last read the clock
	untimed   int32         // checkpoints that passed without reading it, before that
	leftOffAt time.Duration // the end of the last turn's slices, if jobs were left; else 0
}

func (s *slicer) waiting() bool { return s.fresh.Front() != nil || s.rotation.Front() != nil }

// Checkpoint makes the surrounding computation a sliced job: it awaits the task's
// next slice unless one is running and has time left. It is cheap enough for an
// inner loop. It fails once the task is cancelled.
//
// All jobs of a loop share [Config.SliceBudget] in each turn, in rotation, so
// each gets slower as more are added: bound their number with a semaphore. After
// steps of under a microsecond, a slice can run up to three steps over.
func (t *Task) Checkpoint() error {
	if !t.isCaller() {
		return t.mayAwait()
	}
	if t.untimed > 0 {
		t.untimed--
		return nil
	}
	return t.timedCheckpoint()
}

func (t *Task) timedCheckpoint() error {
	s := &t.loop.slices
	if s.until == 0 {
		return t.awaitSlice(&s.fresh)
	}
	now := t.loop.core.Clock()
	if now >= s.until {
		return t.awaitSlice(&s.rotation)
	}
	if err := t.cancellation(); err != nil {
		return err
	}
	if now-s.readAt < closeCheckpoints {
		s.untimed = min(2*s.untimed+1, mostUntimed)
	} else {
		s.untimed = 0
	}
	s.readAt, t.untimed = now, s.untimed
	return nil
}

// Yield awaits the task's next slice, which follows a poll for I/O and the jobs
// that were waiting already. It fails once the task is cancelled.
func (t *Task) Yield() error {
	if err := t.nextTurn(); err != nil {
		return err
	}
	return t.awaitSlice(&t.loop.slices.rotation)
}

func (t *Task) awaitSlice(queue *list.List[*Task]) error {
	t.place.Value = t
	queue.PushBack(&t.place)
	t.loop.slices.jobs++
	defer func() { t.loop.slices.jobs-- }()
	defer t.account.Enqueue(usage.Slices).End()
	for t.place.Linked() {
		if err := t.suspendFor(metrics.Compute); err != nil {
			queue.Remove(&t.place)
			return err
		}
	}
	return nil
}

func (l *Loop) runSlices() {
	s := &l.slices
	if !s.waiting() {
		s.leftOffAt = 0
		return
	}
	start, budget := l.core.Clock(), s.budget
	if s.leftOffAt != 0 {
		// A quarter of what all else took is a fifth of the whole.
		budget = max(budget, min((start-s.leftOffAt)/4, longestSlicing))
	}
	if s.rotation.Front() != nil {
		l.serveSlices(&s.fresh, start+budget/2)
		l.serveSlices(&s.rotation, max(start+budget, l.core.Now()+1))
	}
	l.serveSlices(&s.fresh, start+budget)
	l.serveSlices(&s.rotation, start+budget)
	s.leftOffAt = 0
	if s.waiting() {
		s.leftOffAt = l.core.Now()
	}
}

func (l *Loop) serveSlices(queue *list.List[*Task], end time.Duration) {
	s := &l.slices
	for queue.Front() != nil && l.core.Now() < end {
		// A slice of next to no time would send a short job to the back of the rotation.
		s.until = l.core.Now() + min(max(end-l.core.Now(), s.budget/8), s.budget)
		s.untimed, s.readAt = 0, l.core.Now()
		l.core.Call((*taskWake)(queue.PopFront().Value))
		s.until = 0
		l.core.Clock()
	}
}
