package balance

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// busyLoad is the load, from 0 to 1, at which a worker looks for one that has less.
	busyLoad = 0.75
	// loadPeriod is the time over which a load is measured.
	loadPeriod = 100 * time.Millisecond

	// A sample lasts until the loop has gone from one connection to another a few times, as one can have a long turn.
	shortestSample, longestSample = 50 * time.Millisecond, time.Second
	sampleSwitches                = 4
	mostSampled                   = 4096

	// mostMoved bounds the connections that leave together.
	mostMoved = 256
	// moveWithin is how long a chosen connection has to finish a request, before the choice is out of date.
	moveWithin = time.Second
	// settleTime is how long a connection stays where it was moved to, whatever the loads do.
	settleTime = 5 * time.Second
)

// LoadConfig joins a [LoadWatch] to its worker.
type LoadConfig[C any] struct {
	Read func() Reading
	// ReportBusy leads to [Coordinator.NoteBusy].
	ReportBusy func()
	CanMove    func(C) bool
}

// LoadWatch notices that several connections keep its worker busy, and chooses those that are to leave.
// It goes from watching to sampling when it is told to offload, then to moving, and back. It is loop-only.
type LoadWatch[C comparable] struct {
	due      time.Duration // until then, a request is only counted
	last     C
	switches int // from one connection to another, since start

	cfg     LoadConfig[C]
	start   Reading
	sample  *sample[C]          // nil unless it is sampling
	chosen  map[C]bool          // empty unless it is moving
	arrived map[C]time.Duration // those that have yet to settle
}

// sample is what each connection costs. All the busy time since the last request ended is charged to the next one.
type sample[C comparable] struct {
	targetLoad float64
	charged    time.Duration
	costs      map[C]time.Duration
}

// NewLoadWatch returns one that is watching.
func NewLoadWatch[C comparable](cfg LoadConfig[C]) LoadWatch[C] {
	return LoadWatch[C]{cfg: cfg, arrived: map[C]time.Duration{}}
}

// Served follows each request, with a recent reading of the loop's clock. It reports whether c is to move now.
func (w *LoadWatch[C]) Served(c C, now time.Duration) bool {
	if c != w.last {
		w.last = c
		w.switches++
	}
	return now >= w.due && w.look(c)
}

func (w *LoadWatch[C]) look(c C) (move bool) {
	now := w.cfg.Read()
	switch {
	case w.sample != nil:
		w.charge(c, now)
	case len(w.chosen) == 0:
		if w.switches > 0 && now.loadSince(w.start) >= busyLoad {
			w.cfg.ReportBusy()
		}
		w.watch(now)
	case now.At-w.start.At > moveWithin:
		w.watch(now)
	}
	return w.chosen[c]
}

func (w *LoadWatch[C]) watch(now Reading) {
	w.start, w.due, w.switches, w.chosen = now, now.At+loadPeriod, 0, nil
	maps.DeleteFunc(w.arrived, func(_ C, at time.Duration) bool { return now.At-at >= settleTime })
}

// Offload begins a sample, after which connections leave for a worker that has this load, if that evens the two out.
func (w *LoadWatch[C]) Offload(targetLoad float64) {
	w.watch(w.cfg.Read())
	w.due, w.sample = 0, &sample[C]{targetLoad, w.start.Busy, map[C]time.Duration{}}
}

func (w *LoadWatch[C]) charge(c C, now Reading) {
	s := w.sample
	if _, known := s.costs[c]; known || len(s.costs) < mostSampled {
		s.costs[c] += now.Busy - s.charged
	}
	s.charged = now.Busy
	length := now.At - w.start.At
	if length < shortestSample || length < longestSample && w.switches < sampleSwitches {
		return
	}
	chosen := w.choose(length, now.loadSince(w.start))
	w.sample = nil
	w.watch(now)
	if len(chosen) > 0 {
		w.due, w.chosen = 0, chosen
	}
}

// choose takes the costliest connections that bring the two loads closer. Together they must at least
// halve the gap if they reverse it, or the other worker would have as much reason to send them back.
func (w *LoadWatch[C]) choose(length time.Duration, load float64) map[C]bool {
	s := w.sample
	if !isUneven(load, s.targetLoad) {
		return nil
	}
	gap, taken, chosen := load-s.targetLoad, 0.0, map[C]bool{}
	for _, c := range slices.SortedFunc(maps.Keys(s.costs), func(a, b C) int { return cmp.Compare(s.costs[b], s.costs[a]) }) {
		with := taken + float64(s.costs[c])/float64(length)
		closer := math.Abs(gap/2-with) < math.Abs(gap/2-taken)
		_, settling := w.arrived[c]
		if closer && with <= gap*3/4 && !settling && len(chosen) < mostMoved && w.cfg.CanMove(c) {
			chosen[c], taken = true, with
		}
	}
	return chosen
}

// Left notes that c is on its way.
func (w *LoadWatch[C]) Left(c C) {
	delete(w.chosen, c)
	if len(w.chosen) == 0 {
		w.watch(w.cfg.Read())
	}
}

// Arrived notes that c has come from a busier worker.
func (w *LoadWatch[C]) Arrived(c C) { w.arrived[c] = w.cfg.Read().At }
