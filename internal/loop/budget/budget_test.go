package budget

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/timerwheel"
)

const unit = 128 << 10

// loop is a ledger's host, whose timer fires only when told to.
type loop struct {
	Ledger
	due seam.Runner
}

func (*loop) After(d time.Duration) time.Duration                         { return d }
func (l *loop) ArmBy(_ *timerwheel.Timer, _ time.Duration, r seam.Runner) { l.due = r }
func (*loop) Evicted()                                                    {}

// pass lets checks go by, calling each before every one.
func (l *loop) pass(checks int, each func()) {
	for range checks {
		each()
		l.due.Run()
	}
}

type holder struct {
	Account
	evicted, handling bool
}

func (h *holder) Evict()           { h.evicted = true }
func (h *holder) AwaitsPeer() bool { return !h.handling }

// newLoop sets a budget of 8 units.
func newLoop(t *testing.T) *loop {
	l := new(loop)
	l.Open(l)
	SetLimit(8 * unit)
	t.Cleanup(func() { l.Close(); SetLimit(0) })
	return l
}

func (l *loop) hold(units int) *holder {
	h := new(holder)
	h.Set(&l.Ledger, h, units*unit)
	return h
}

func expectEvicted(t *testing.T, holders []*holder, want ...bool) {
	t.Helper()
	if !slices.EqualFunc(holders, want, func(h *holder, want bool) bool { return h.evicted == want }) {
		for i, h := range holders {
			t.Errorf("holder %d: evicted is %v, want %v", i, h.evicted, want[i])
		}
	}
}

func TestLongestStalledIsEvictedAndATrickleIsNoProgress(t *testing.T) {
	l := newLoop(t)
	moving, stalled, trickling := l.hold(2), l.hold(2), l.hold(2)
	l.pass(1, func() { stalled.Moved(Stride) })
	l.pass(2*stalledChecks, func() { moving.Moved(Stride); trickling.Moved(1) })
	expectEvicted(t, []*holder{moving, trickling, stalled}, false, false, false) // nobody needs the memory yet
	newcomer := l.hold(2)
	l.pass(1, func() {})
	expectEvicted(t, []*holder{moving, trickling, stalled, newcomer}, false, true, false, false)
	if Used() != 6*unit {
		t.Errorf("%d bytes are counted, want %d", Used(), 6*unit)
	}
}

func TestOnlyAPeersOwnStallCounts(t *testing.T) {
	l := newLoop(t)
	moving, handled := l.hold(5), l.hold(5)
	handled.handling = true
	l.pass(10*stalledChecks, func() { moving.Moved(Stride) })
	handled.handling = false
	l.pass(stalledChecks-1, func() { moving.Moved(Stride) })
	expectEvicted(t, []*holder{moving, handled}, false, false)
	l.pass(1, func() {})
	expectEvicted(t, []*holder{moving, handled}, false, true)
}

func TestStalledHolderMakesWayForAWaiter(t *testing.T) {
	l := newLoop(t)
	stalled := l.hold(1)
	AddWaiters(1)
	defer AddWaiters(-1)
	l.pass(stalledChecks, func() {})
	expectEvicted(t, []*holder{stalled}, true)
}

func TestHolderLargerThanTheBudgetCostsNobodyElse(t *testing.T) {
	l := newLoop(t)
	expectEvicted(t, []*holder{l.hold(1), l.hold(9)}, false, true)
}

func TestGrowthThatCannotWaitFailsAtTwiceTheBudget(t *testing.T) {
	a, b := newLoop(t), newLoop(t)
	expectEvicted(t, []*holder{a.hold(8), b.hold(8), b.hold(1), b.hold(3)}, false, false, false, true)
}

func TestDefaultFollowsTheLeastLimitOrElseTheMachine(t *testing.T) {
	const none, gib = math.MaxInt64, 1 << 30
	for _, c := range [][4]int64{
		{0, none, 0, 256 << 20}, {0, none, 24 * gib, 3 * gib},
		{8 * gib, none, 24 * gib, 2 * gib}, {0, 4 * gib, 24 * gib, gib}, {8 * gib, 4 * gib, 0, gib},
	} {
		if got := share(c[0], c[1], c[2]); got != c[3] {
			t.Errorf("cgroup %d, GOMEMLIMIT %d, machine %d: the budget is %d, want %d", c[0], c[1], c[2], got, c[3])
		}
	}
}

func TestSmallChangesReachTheProcessOnceInATurn(t *testing.T) {
	l := newLoop(t)
	SetLimit(4 * unit * publishedPart)
	passing := l.hold(1)
	if Estimate() != 0 || Used() != unit {
		t.Errorf("with a small buffer the estimate is %d, and the report %d", Estimate(), Used())
	}
	passing.Release()
	l.hold(2)
	l.Publish()
	if Estimate() != 2*unit {
		t.Errorf("after the turn %d is used, want %d", Estimate(), 2*unit)
	}
	l.hold(3)
	l.hold(1)
	if Estimate() != 6*unit {
		t.Errorf("with changes that add up to the bound, %d is used, want %d", Estimate(), 6*unit)
	}
}
