// Package stall finds out what holds a loop up, while it does.
//
// A loop publishes a [metrics.Pulse], a word that changes with every callback. A timer checks it four times in each
// threshold, and stops while the loop is idle. If it has not changed between checks, one callback has run all that time.
package stall

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/metrics"
)

// Watchdog watches one loop.
type Watchdog struct {
	Record
	meter     *metrics.LoopMeter
	wake      func()
	threshold time.Duration
	label     string
	timer     *time.Timer

	// The loop writes these, and so never waits for a check.
	passedAt  atomic.Int64 // when the marked pulse ended
	overslept atomic.Pointer[span]
	// It also writes these, when it restarts the timer after being idle.
	due, lastCPU atomic.Int64

	mu             sync.Mutex // held for a whole check
	closed         bool
	checkedAt      time.Duration
	cpuAtCheck     time.Duration
	calls          uint32
	watched        *watchedCall // nil, or points to watchedStorage
	watchedStorage watchedCall
	locks          lockWatch
}

type span struct{ from, to time.Duration }

var watchdogs atomic.Int64

// New returns a watchdog for meter's loop, which wake wakes. Without a positive threshold it reports no stalls.
func New(meter *metrics.LoopMeter, wake func(), threshold time.Duration, log *slog.Logger) *Watchdog {
	w := &Watchdog{meter: meter, wake: wake, threshold: threshold, label: strconv.FormatInt(watchdogs.Add(1), 10)}
	w.init(meter, log)
	return w
}

// Run watches while run turns the loop.
func (w *Watchdog) Run(ctx context.Context, run func()) {
	if w.threshold > 0 || w.locks.report != nil {
		w.timer = time.AfterFunc(metrics.Never, w.check)
		w.meter.Watch((*watcher)(w))
		defer w.close()
	}
	labels := []string{loopLabel, w.label}
	if w.worker >= 0 {
		labels = append(labels, "worker", strconv.Itoa(w.worker))
	}
	pprof.Do(ctx, pprof.Labels(labels...), func(context.Context) { run() })
}

func (w *Watchdog) period() time.Duration {
	period := metrics.Never
	if w.threshold > 0 {
		period = max(w.threshold/4, time.Millisecond)
	}
	if w.locks.report != nil {
		period = min(period, w.locks.period())
	}
	return period
}

// watcher is the watchdog as its loop calls it.
type watcher Watchdog

func (v *watcher) Passed(p metrics.Pulse) {
	w := (*Watchdog)(v)
	w.passedAt.Store(int64(w.meter.Clock()))
	if p.Phase() == metrics.Asleep {
		w.lastCPU.Store(int64(procs.CPU()))
		w.scheduleCheck(w.meter.Clock())
	}
}

func (v *watcher) Overslept(from, to time.Duration) {
	if v.threshold > 0 && to-from >= v.threshold {
		v.overslept.Store(&span{from, to})
	}
}

// scheduleCheck sets the next check for a period from now. It is late by however much more than a period it comes after from.
func (w *Watchdog) scheduleCheck(from time.Duration) {
	w.due.Store(int64(from + w.period()))
	w.timer.Reset(w.period())
}

// close reports a stall that ended with the loop.
func (w *Watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.timer.Stop()
	w.locks.reset()
	if w.threshold > 0 {
		w.review(w.measure())
	}
}

func (w *Watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	active := w.checkForStall()
	if w.locks.report != nil {
		w.checkForDeadlock()
	}
	if active {
		// Time that this check lost makes the next one late, or a suspension in the middle of it would leave no sign.
		w.scheduleCheck(w.checkEnded())
	}
}

// checkEnded returns the time now, less that since the check began in which the process did not run.
func (w *Watchdog) checkEnded() time.Duration {
	return min(w.checkedAt+procs.CPU()-w.cpuAtCheck, w.meter.Clock())
}

// starved reports the part of s that no earlier report covers, as one pause can be seen in several ways.
func (w *Watchdog) starved(s span) {
	s.from = max(s.from, w.starvedUntil)
	if s.to-s.from >= w.threshold {
		w.recordStarved(s)
	}
}

// checkForStall reports false if the loop is idle, and will itself ask for the next check.
func (w *Watchdog) checkForStall() (active bool) {
	since := w.measure()
	if w.threshold <= 0 {
		pulse := w.meter.Pulse()
		return pulse.Phase() != metrics.Asleep || !w.meter.Mark(pulse)
	}
	w.review(since)
	return w.watched != nil || w.watchCurrent(since)
}

// interval is the time since the last check.
type interval struct {
	span
	cpu  time.Duration // that the whole process used
	late time.Duration // by which this check is
}

func (w *Watchdog) measure() interval {
	now, cpu := w.meter.Clock(), procs.CPU()
	since := interval{span{w.checkedAt, now}, cpu - time.Duration(w.lastCPU.Swap(int64(cpu))), max(now-time.Duration(w.due.Load()), 0)}
	w.checkedAt, w.cpuAtCheck = now, cpu
	return since
}

func (w *Watchdog) review(since interval) {
	if w.watched != nil {
		w.follow(w.watched, since)
	}
	if late := w.overslept.Swap(nil); late != nil {
		w.starved(*late)
	}
	// The whole process stood still, perhaps within a callback that has ended since.
	if since.late >= w.threshold && since.cpu < since.late/2 && w.watched == nil && !w.closed {
		w.starved(span{since.to - since.late, since.to})
	}
}

// watchCurrent starts to watch whatever the loop is running. It reports false if the loop is idle.
func (w *Watchdog) watchCurrent(since interval) (active bool) {
	pulse, passedAt := w.meter.Pulse(), time.Duration(w.passedAt.Load())
	ranCallbacks := pulse.Calls() != w.calls
	switch w.calls = pulse.Calls(); {
	case pulse.Phase() != metrics.Asleep:
		if w.meter.Mark(pulse) {
			w.watchedStorage = watchedCall{pulse: pulse, began: max(pulse.NotBefore(), since.from, passedAt), seenAt: since.to}
			w.watched = &w.watchedStorage
			w.watched.note(since)
		}
	case ranCallbacks && max(since.cpu, since.late) > w.period()/10: // otherwise nothing competes for a processor, and it is just idle
		// A loop that waits for a processor looks asleep. How long it takes to wake tells the two apart.
		w.meter.Summon()
		w.wake()
	case !w.meter.Overdue() && w.overslept.Load() == nil:
		return !w.meter.Mark(pulse)
	}
	return true
}
