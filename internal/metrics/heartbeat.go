package metrics

import (
	"sync/atomic"
	"time"
)

// Pulse is a loop's heartbeat: what it is doing, packed into one machine word. It changes with every callback and every phase.
type Pulse uint64

// From the lowest bit: the mark, the phase, a count of callbacks, and the time to about a millisecond.
const (
	marked     Pulse = 1
	phaseShift       = 1
	callsShift       = 4
	timeShift        = 24
	timeGrain        = 20
	phaseMask        = 1<<(callsShift-phaseShift) - 1
	callsMask        = 1<<(timeShift-callsShift) - 1
)

// Phase returns the phase, or Asleep.
func (p Pulse) Phase() Phase { return Phase(p >> phaseShift & phaseMask) }

// Calls returns a number that changes whenever a callback begins.
func (p Pulse) Calls() uint32 { return uint32(p >> callsShift & callsMask) }

// NotBefore returns the loop's last reading of its clock before p began.
func (p Pulse) NotBefore() time.Duration { return time.Duration(p>>timeShift) << timeGrain }

// Watcher is told, on the loop, of what cannot be seen from outside.
type Watcher interface {
	// Passed is called when the loop moves on from a pulse given to [Heart.Mark].
	Passed(Pulse)
	// Overslept is called after a sleep that should have ended at from.
	Overslept(from, to time.Duration)
}

// Heart shows other goroutines what a loop is doing, for one atomic swap in each callback and no look at the clock.
type Heart struct {
	pulse atomic.Uint64
	label atomic.Pointer[string]

	// The rest is the loop's own.
	watcher Watcher
	phase   Phase
	calls   Pulse
}

// Watch sets the watcher, before the loop runs. The loop's start reaches w as the end of a marked sleep.
func (h *Heart) Watch(w Watcher) {
	h.watcher = w
	h.pulse.Store(uint64(Pulse(Asleep)<<phaseShift | marked))
}

// Call publishes a new pulse before a callback. It is loop-only.
func (h *Heart) Call(now time.Duration) {
	h.calls = (h.calls + 1) & callsMask
	h.beat(now)
}

func (h *Heart) beat(now time.Duration) {
	next := Pulse(now>>timeGrain)<<timeShift | h.calls<<callsShift | Pulse(h.phase)<<phaseShift
	if last := Pulse(h.pulse.Swap(uint64(next))); last&marked != 0 {
		h.watcher.Passed(last &^ marked)
	}
}

// SetLabel names the work that is running, such as a request's route, or none. It is loop-only.
func (h *Heart) SetLabel(pattern *string) { h.label.Store(pattern) }

// Label returns what SetLabel named.
func (h *Heart) Label() string {
	if pattern := h.label.Load(); pattern != nil {
		return *pattern
	}
	return ""
}

// Pulse returns what the loop is doing.
func (h *Heart) Pulse() Pulse { return Pulse(h.pulse.Load()) &^ marked }

// Mark asks for a call of Passed when p ends. It reports false if it has ended already.
func (h *Heart) Mark(p Pulse) bool {
	return h.pulse.CompareAndSwap(uint64(p), uint64(p|marked)) || h.pulse.Load() == uint64(p|marked)
}
