package budget

import (
	"math"
	"slices"
	"testing"

	"github.com/rota/rota/internal/seam"
)

const unit = 8 << 10

// loop is a ledger's host, which runs what it is sent only when told to.
type loop struct {
	Ledger
	inbox []seam.Runner
}

func (l *loop) Deliver(r seam.Runner) bool { l.inbox = append(l.inbox, r); return true }
func (*loop) Evicted()                     {}

type holder struct {
	Account
	evicted bool
}

func (h *holder) Evict() { h.evicted = true }

func newLoop(t *testing.T, units int64) *loop {
	l := new(loop)
	l.Open(l)
	SetLimit(units * unit)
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
	l := newLoop(t, 8)
	moving, trickling, stalled := l.hold(2), l.hold(2), l.hold(2)
	moving.Moved(stride)
	trickling.Moved(1)
	newcomer := l.hold(2)
	expectEvicted(t, []*holder{moving, trickling, stalled, newcomer}, false, true, false, false)
	if Used() != 6*unit {
		t.Errorf("%d bytes are counted, want %d", Used(), 6*unit)
	}
}

func TestHolderLargerThanTheBudgetCostsNobodyElse(t *testing.T) {
	l := newLoop(t, 8)
	expectEvicted(t, []*holder{l.hold(1), l.hold(9)}, false, true)
}

func TestStalledHolderOnAnotherLoopIsEvictedThere(t *testing.T) {
	a, b := newLoop(t, 16), newLoop(t, 16)
	holders := []*holder{a.hold(8), b.hold(7)}
	expectEvicted(t, holders, false, false)
	a.inbox[0].Run()
	expectEvicted(t, holders, true, false)
}

func TestStuckLoopCannotLiftTheBound(t *testing.T) {
	a, b := newLoop(t, 16), newLoop(t, 16)
	expectEvicted(t, []*holder{a.hold(8), b.hold(5), b.hold(5)}, false, true, false)
}

func TestDefaultIsAQuarterOfTheLeastLimit(t *testing.T) {
	const none, gib = math.MaxInt64, 1 << 30
	for _, c := range [][3]int64{{0, none, 256 << 20}, {8 * gib, none, 2 * gib}, {0, 4 * gib, gib}, {8 * gib, 4 * gib, gib}} {
		if got := share(c[0], c[1]); got != c[2] {
			t.Errorf("cgroup %d, GOMEMLIMIT %d: the budget is %d, want %d", c[0], c[1], got, c[2])
		}
	}
}
