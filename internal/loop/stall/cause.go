package stall

import (
	"runtime"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/metrics"
)

const (
	// timeSlice is about how long Go lets a goroutine compute while others wait.
	timeSlice = 20 * time.Millisecond
	// contended is a wait for a processor that the kernel alone seldom causes.
	contended   = 4 * timeSlice
	roundsTried = 3
)

// watchedCall is a callback that was running at a check, with the measurements that decide a stall's cause.
type watchedCall struct {
	pulse         metrics.Pulse
	began, seenAt time.Duration
	route         string
	stack         stack

	cpu     time.Duration // that the whole process used meanwhile
	stopped time.Duration // for which the watchdog could not run either
	round   time.Duration // the watchdog's longest wait for a processor: one round of Go's run queue
	delays  procs.Delays  // the kernel's, when it first outlasted a check

	checks int // how many it has outlasted

	stall *entry // nil until it is recorded as a stall
}

func (s *watchedCall) note(since interval) {
	lasted := max(since.to-max(s.began, since.from), 0) // it may have begun during the check
	s.cpu += min(since.cpu, lasted)
	s.stopped += min(since.late, lasted)
	if since.cpu > since.late/2 { // so it was late for other goroutines, and not because the process stood still
		s.round = max(s.round, min(since.late, lasted))
	}
}

// cause blames the callback only if it would have taken half the threshold even with a processor to itself.
func (s *watchedCall) cause(lasted, threshold time.Duration) metrics.Cause {
	waited := lasted - max(s.stopped, 2*s.round)
	if s.stack.waiting && !s.stack.inKernel {
		return blameIf(waited >= threshold/2, metrics.Blocked)
	}
	// Which thread is the loop's is not known, so it is taken to be the one that the kernel delayed most.
	var delayed time.Duration
	if s.delays != nil {
		delayed = procs.ReadDelays().LongestSince(s.delays)
	}
	// The kernel's delays leave out a suspension, so both are taken off.
	if s.stack.inKernel {
		return blameIf(waited-delayed >= threshold/2, metrics.Blocked)
	}
	if s.stack.text == "" && s.cpu < lasted/10 {
		return blameIf(s.checks >= 2 && waited-delayed >= threshold/2, metrics.Blocked)
	}
	// Among many runnable goroutines it gets a slice in each round, and even one with next to nothing to do can miss two.
	share, missed := float64(timeSlice)/float64(max(s.round, timeSlice)), 2*max(s.round-2*timeSlice, 0)
	if s.round >= contended && s.cpu < lasted { // slices go by the clock, so they hold less when the process lacks a processor too
		share *= float64(s.cpu) / float64(lasted)
	}
	return blameIf(min(s.cpu, lasted-delayed, time.Duration(share*float64(lasted-missed))) >= threshold/2, metrics.Computing)
}

func blameIf(responsible bool, cause metrics.Cause) metrics.Cause {
	if responsible {
		return cause
	}
	return metrics.Starved
}

func (w *Watchdog) follow(s *watchedCall, since interval) {
	s.note(since)
	if s.delays == nil && w.meter.Pulse() == s.pulse {
		s.delays = procs.ReadDelays()
	}
	// Early, since a stall that is just over the threshold is worth a stack too.
	// The clock is read anew: under contention, a system call above costs the watchdog a whole round.
	if s.stall == nil && w.meter.Clock()-s.began >= w.threshold-w.period() || s.stall != nil && s.stack.text == "" {
		w.gatherEvidence(s)
	}
	now := w.meter.Clock()
	ongoing := w.meter.Pulse() == s.pulse
	if ongoing {
		s.seenAt, s.checks = now, s.checks+1
	} else {
		w.watched = nil
		s.seenAt = max(s.seenAt, time.Duration(w.passedAt.Load()))
	}
	lasted := s.seenAt - s.began
	if lasted < w.threshold {
		return
	}
	// Without a stack the cause is a guess, since other loops use the process's CPU time too. The first stack settles it.
	firstStack := s.stack.text != "" && (s.stall == nil || s.stall.Stack == "")
	if firstStack || s.stall == nil && (!ongoing || lasted >= logOngoingAfter) {
		evidence := *s
		evidence.stopped += max(now-w.checkEnded(), 0) // which the next check will add for good
		w.blame(s, evidence.cause(lasted, w.threshold))
	}
	if s.stall != nil {
		w.update(s.stall, s, ongoing)
	} else if !ongoing {
		w.starved(span{s.began, s.seenAt})
	}
}

func (w *Watchdog) gatherEvidence(s *watchedCall) {
	if route := w.meter.Label(); w.meter.Pulse() == s.pulse {
		s.route = route
		began := w.meter.Clock()
		found := capture(w.label).running().describe()
		betweenWaits := !found.waiting && s.stack.waiting && s.cpu <= (began-s.began)/2
		if found.text != "" && !betweenWaits {
			s.stack = found
		}
	}
	// Go now and then serves its global queue out of turn, so one short wait there proves nothing.
	for try := 0; try < roundsTried && s.needsRound(w.meter.Clock()-s.began, w.threshold); try++ {
		began := w.meter.Clock()
		runtime.Gosched()
		s.round = max(s.round, w.meter.Clock()-began)
	}
}

// needsRound reports whether to time the run queue again. Even a long wait may have been
// only part of a round, and too short a round would blame the callback.
func (s *watchedCall) needsRound(lasted, threshold time.Duration) bool {
	return s.stall == nil && (s.round < contended || s.cause(lasted, threshold) == metrics.Computing)
}
