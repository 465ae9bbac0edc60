package metrics

import (
	"cmp"
	"slices"
)

// keptOfEachKind bounds [Totals.PastStalls].
const keptOfEachKind = 16

// Totals is what all of a service's workers have counted since it began, with those whose processes have ended.
type Totals struct {
	// Routes have no Waiting.
	Routes map[string]Route `json:"routes"`
	// Stalls is by worker ID.
	Stalls map[int]int64 `json:"stalls"`
	// PastStalls has the last few of the processes that have ended, the oldest first.
	PastStalls []PastStall `json:"past_stalls"`
	// FailedMoves is the sum of [Worker.FailedMoves].
	FailedMoves int64 `json:"failed_moves,omitempty"`
}

// PastStall is a stall of a process that has ended.
type PastStall struct {
	Stall
	Worker int `json:"worker"`
	PID    int `json:"pid"`
	// Unfinished says that the process ended during the stall, as one does that is replaced for hanging.
	Unfinished bool `json:"unfinished,omitempty"`
}

// AddRoute adds r's counts to those under name.
func (t *Totals) AddRoute(name string, r Route) {
	if t.Routes == nil {
		t.Routes = map[string]Route{}
	}
	sum, known := t.Routes[name]
	if !known {
		sum = Route{Latency: map[int]Histogram{}, Spent: map[string]float64{}}
	}
	for status, h := range r.Latency {
		h.Add(sum.Latency[status], 1)
		sum.Latency[status] = h
	}
	for activity, seconds := range r.Spent {
		sum.Spent[activity] += seconds
	}
	for reason, n := range r.Shed {
		if sum.Shed == nil {
			sum.Shed = map[ShedReason]int64{}
		}
		sum.Shed[reason] += n
	}
	sum.Distribution.Add(r.Distribution, 1)
	t.Routes[name] = sum
}

// CountStalls adds n to a worker's.
func (t *Totals) CountStalls(worker int, n int64) {
	if t.Stalls == nil {
		t.Stalls = map[int]int64{}
	}
	t.Stalls[worker] += n
}

// KeepStalls takes those of a process that has ended.
func (t *Totals) KeepStalls(p Process) {
	all := t.PastStalls
	for _, w := range p.Workers {
		for _, s := range w.RecentStalls {
			past := PastStall{Stall: s, Worker: w.ID, PID: p.PID, Unfinished: s.Ongoing}
			past.Ongoing = false
			all = append(all, past)
		}
	}
	slices.SortStableFunc(all, func(a, b PastStall) int { return cmp.Compare(a.Began.UnixNano(), b.Began.UnixNano()) })

	// Each kind has its own room, so that starvation pushes out no stack, and no brief stall a hang.
	type kind struct{ unfinished, starved bool }
	kept := map[kind]int{}
	t.PastStalls = nil
	for _, s := range slices.Backward(all) {
		k := kind{s.Unfinished, s.Cause == Starved}
		if kept[k] < keptOfEachKind {
			kept[k]++
			t.PastStalls = append(t.PastStalls, s)
		}
	}
	slices.Reverse(t.PastStalls)
}

// Clone returns a copy that shares nothing.
func (t *Totals) Clone() Totals {
	clone := Totals{PastStalls: slices.Clone(t.PastStalls), FailedMoves: t.FailedMoves}
	for name, r := range t.Routes {
		clone.AddRoute(name, r)
	}
	for worker, n := range t.Stalls {
		clone.CountStalls(worker, n)
	}
	return clone
}
