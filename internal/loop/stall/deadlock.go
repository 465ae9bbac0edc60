package stall

// A deadlock is one callback that has waited on one lock for the whole timeout. The usual holder is a task of the
// same loop that awaited with the lock held, and cannot be resumed. Waits on a channel, a WaitGroup or a Cond do not
// count: that is also how a slow call to another service looks, and such a call ends by itself.

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// lockSamples is how often, within the timeout, the stack of a callback that holds its loop is read.
	lockSamples = 10
	// namedHolders bounds the stacks of awaiting tasks in a report.
	namedHolders = 5
)

// Deadlock describes a loop that waits on a lock.
type Deadlock struct {
	waited  time.Duration
	route   string
	waiter  stack
	holders []holder // the likeliest first
}

// holder is the tasks of the loop that await at one place, and so may hold the lock.
type holder struct {
	stack
	tasks  int
	likely bool // they are inside the function that waits for the lock
}

// Error names the handlers.
func (d *Deadlock) Error() string {
	text := d.waiter.callback
	if d.route != "" {
		text += fmt.Sprintf(" (%s)", d.route)
	}
	text += fmt.Sprintf(" has waited %v for a lock", d.waited.Round(time.Millisecond))
	if len(d.holders) == 0 {
		return text + ", and no task of its loop is awaiting: look for a missing Unlock, or at the other loops"
	}
	return text + ", which may be held across an await by " + d.holderNames()
}

func (d *Deadlock) holderNames() string {
	var names []string
	for _, h := range d.holders {
		if !slices.Contains(names, h.callback) {
			names = append(names, h.callback)
		}
	}
	return strings.Join(names, " or ")
}

// Attrs returns the report with its stacks.
func (d *Deadlock) Attrs() []slog.Attr {
	var stacks strings.Builder
	for _, h := range d.holders {
		fmt.Fprintf(&stacks, "%d awaiting in %s:\n%s\n", h.tasks, h.callback, h.text)
	}
	return []slog.Attr{
		slog.String("route", d.route), slog.String("callback", d.waiter.callback), slog.Duration("duration", d.waited.Round(time.Millisecond)),
		slog.String("holders", d.holderNames()), slog.String("stack", d.waiter.text), slog.String("holder_stacks", stacks.String()),
	}
}

// lockWatch follows the callback that a loop is in, from one check to the next.
type lockWatch struct {
	timeout time.Duration
	report  func(*Deadlock) // nil if nobody watches

	pulse     metrics.Pulse
	checkedAt time.Duration
	waited    time.Duration // for which it may have been waiting on one lock
	unsampled time.Duration // since its stack was read
	at        frames        // where it waits; nil unless that is on a lock
	waits     *waitLog      // nil likewise
}

// OnDeadlock has report called, off the loop, for each timeout that the loop spends waiting on one lock. It must precede Run.
func (w *Watchdog) OnDeadlock(timeout time.Duration, report func(*Deadlock)) {
	w.locks = lockWatch{timeout: timeout, report: report}
}

func (l *lockWatch) period() time.Duration { return max(l.timeout/lockSamples, time.Millisecond) }

func (l *lockWatch) reset() {
	l.waits.close()
	l.waited, l.unsampled, l.at, l.waits = 0, 0, nil, nil
}

func (w *Watchdog) checkForDeadlock() {
	l, pulse, now := &w.locks, w.meter.Pulse(), w.meter.Clock()
	// A check that is late counts for little, since the whole process may have been suspended.
	passed := min(now-l.checkedAt, 2*l.period())
	l.checkedAt = now
	if pulse != l.pulse || pulse.Phase() == metrics.Asleep {
		l.pulse = pulse
		l.reset()
		return
	}
	l.waited += passed
	l.unsampled += passed
	if l.unsampled < l.period() {
		return
	}
	all, route := capture(w.label), w.meter.Label()
	running := all.running()
	if running == nil || w.meter.Pulse() != pulse {
		return
	}
	l.note(running)
	if l.waited >= l.timeout {
		found := &Deadlock{waited: l.waited, route: route, waiter: running.describe(), holders: all.holders(running)}
		l.reset()
		l.report(found)
	}
}

// note starts the count again unless the callback is still in the same wait.
func (l *lockWatch) note(running frames) {
	l.unsampled = 0
	switch {
	case running.lockCaller() == "":
		l.reset()
	case l.at == nil || !slices.Equal(running.places(), l.at.places()):
		l.reset()
		l.at, l.waits = running, openWaitLog(running)
	case l.waits.ended(l.period()):
		l.waited = 0
	}
}

// lockCaller returns the function that waits for a lock, or "" if that is not what f does.
func (f frames) lockCaller() string {
	outer := f.outsideRuntime()
	if len(outer) < 2 || f[0].Function != "runtime.gopark" || f.has("runtime.gcAssistAlloc") {
		return ""
	}
	wait, caller := outer[0].Function, outer[1].Function
	isLock := slices.Contains([]string{"sync.(*Mutex).Lock", "sync.(*RWMutex).Lock", "sync.(*RWMutex).RLock"}, wait) ||
		wait == "golang.org/x/sync/semaphore.(*Weighted).Acquire" ||
		wait == "sync.(*WaitGroup).Wait" && strings.HasSuffix(caller, "/singleflight.(*Group).Do") // a lock for each key
	if !isLock {
		return ""
	}
	for _, frame := range outer {
		if !isPlumbing(frame) {
			return frame.Function
		}
	}
	return caller
}

// outsideRuntime leaves out the innermost frames, by which any wait parks.
func (f frames) outsideRuntime() frames {
	first := slices.IndexFunc(f, func(frame runtime.Frame) bool {
		name := frame.Function
		return !strings.HasPrefix(name, "runtime.") && !strings.HasPrefix(name, "internal/") && !strings.HasPrefix(name, "sync.runtime_")
	})
	return f[max(first, 0):]
}

// places identifies a wait by its lines. It leaves out the runtime's, in which profiles differ.
func (f frames) places() (lines []string) {
	for _, frame := range f.outsideRuntime() {
		if !strings.HasPrefix(frame.Function, "runtime.") {
			lines = append(lines, fmt.Sprint(frame.Function, ":", frame.Line))
		}
	}
	return lines
}

// holders returns the loop's awaiting tasks that are inside the program's own code.
func (all goroutines) holders(waiter frames) (found []holder) {
	lockCaller := waiter.lockCaller()
	for _, g := range all {
		awaits := slices.IndexFunc(g.frames, func(frame runtime.Frame) bool { return frame.Function == taskAwaits })
		if awaits < 0 {
			continue
		}
		task := g.frames[awaits+1:]
		if slices.ContainsFunc(task, func(frame runtime.Frame) bool { return !isRota(frame) && !isPlumbing(frame) }) {
			found = append(found, holder{task.describe(), g.count, task.has(lockCaller)})
		}
	}
	// Of the others, a place where few tasks await is likelier than one where all the event streams do.
	slices.SortStableFunc(found, func(a, b holder) int { return cmp.Compare(a.rank(), b.rank()) })
	return found[:min(len(found), namedHolders)]
}

func (h holder) rank() int {
	if h.likely {
		return 0
	}
	return h.tasks
}
