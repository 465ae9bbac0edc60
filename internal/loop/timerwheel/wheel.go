// Package timerwheel is a hierarchical timing wheel: adding and removing a timer
// are O(1) and allocate nothing.
//
// A timer sits at the level of the highest base-64 digit in which its tick
// differs from the wheel's position, and drops a level when the position enters
// its slot. Timers with one tick therefore always share a slot, which keeps
// them in the order they were added.
package timerwheel

import (
	"math/bits"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

const (
	digitBits = 6
	slots     = 1 << digitBits
	levels    = 8 // 48 bits of milliseconds outlast any time.Duration
)

type entry struct {
	tick  int64
	owner seam.Runner
}

// Timer is a place in a wheel. Its zero value is in none.
type Timer struct{ node list.Node[entry] }

// Armed reports whether t is in a wheel.
func (t *Timer) Armed() bool { return t.node.Linked() }

// Tick returns when an armed timer is due.
func (t *Timer) Tick() int64 { return t.node.Value.tick }

// Wheel orders timers by tick. Its zero value is empty and at tick zero.
type Wheel struct {
	position int64
	armed    int
	occupied [levels]uint64
	slots    [levels][slots]list.List[entry]
}

// Set arms t to yield owner at tick, replacing any earlier setting.
func (w *Wheel) Set(t *Timer, tick int64, owner seam.Runner) {
	w.Remove(t)
	t.node.Value = entry{max(tick, w.position), owner}
	w.insert(&t.node)
	w.armed++
}

// Len returns how many timers are armed.
func (w *Wheel) Len() int { return w.armed }

// Remove disarms t, if it is armed.
func (w *Wheel) Remove(t *Timer) {
	if t.Armed() {
		w.unlink(&t.node)
	}
}

// Next returns a tick before which nothing is due. Pop must be called then,
// even if only to move timers down a level.
func (w *Wheel) Next() (tick int64, ok bool) {
	for level, occupied := range &w.occupied {
		if occupied != 0 {
			shift := level * digitBits
			above := w.position >> (shift + digitBits) << (shift + digitBits)
			return above | int64(bits.TrailingZeros64(occupied))<<shift, true
		}
	}
	return 0, false
}

// Pop disarms the earliest timer that is due at now and returns its owner, or nil.
func (w *Wheel) Pop(now int64) seam.Runner {
	for {
		tick, ok := w.Next()
		if !ok || tick > now {
			w.position = max(w.position, now)
			return nil
		}
		level, slot := w.locate(tick)
		w.position = tick
		if level == 0 {
			node := w.slots[0][slot].Front()
			w.unlink(node)
			return node.Value.owner
		}
		w.occupied[level] &^= 1 << slot
		for from := &w.slots[level][slot]; from.Front() != nil; {
			w.insert(from.PopFront())
		}
	}
}

func (w *Wheel) locate(tick int64) (level, slot int) {
	level = (bits.Len64(uint64(tick^w.position)|1) - 1) / digitBits
	return level, int(tick>>(level*digitBits)) & (slots - 1)
}

func (w *Wheel) insert(node *list.Node[entry]) {
	level, slot := w.locate(node.Value.tick)
	w.slots[level][slot].PushBack(node)
	w.occupied[level] |= 1 << slot
}

func (w *Wheel) unlink(node *list.Node[entry]) {
	level, slot := w.locate(node.Value.tick)
	w.slots[level][slot].Remove(node)
	w.armed--
	if w.slots[level][slot].Front() == nil {
		w.occupied[level] &^= 1 << slot
	}
}
