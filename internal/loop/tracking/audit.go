package tracking

import (
	"cmp"
	"maps"
	"slices"
)

// Leak is a user's resource that was not brought to a proper end.
type Leak struct {
	Info
	// Fault says what became of it.
	Fault string
}

// Audit has t remember faults from now on, and reports whether it did not already.
// They are kept for ever, so it is for tests.
func (t *Tracker) Audit() (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first = t.faults == nil
	if first {
		t.faults = map[*Record]string{}
	}
	return first
}

// Blame notes a fault, which ending r does not erase.
func (r *Record) Blame(fault string) {
	if r == nil || r.site.internal {
		return
	}
	r.tracker.mu.Lock()
	defer r.tracker.mu.Unlock()
	if r.tracker.faults != nil {
		r.tracker.faults[r] = fault
	}
}

// Acquit undoes Blame.
func (r *Record) Acquit() {
	if r != nil {
		r.tracker.mu.Lock()
		defer r.tracker.mu.Unlock()
		delete(r.tracker.faults, r)
	}
}

// Leaks returns the user's resources that were blamed or have not ended, oldest first.
// It is safe from any goroutine, and follows Audit.
func (t *Tracker) Leaks() (leaks []Leak) {
	t.mu.Lock()
	defer t.mu.Unlock()
	faults := maps.Clone(t.faults)
	for _, r := range t.live.Values() {
		if !r.site.internal && !r.ended.Load() {
			faults[r] = cmp.Or(faults[r], r.kind.unfinished())
		}
	}
	for r, fault := range faults {
		leaks = append(leaks, Leak{r.info(), fault})
	}
	slices.SortFunc(leaks, func(a, b Leak) int { return cmp.Compare(a.ID, b.ID) })
	return leaks
}

// Abandon blames r for being left to the loop's stop, or to the garbage collector.
func (r *Record) Abandon() {
	if r != nil && !r.ended.Load() {
		r.Blame(r.kind.unfinished())
	}
}

func (k Kind) unfinished() string {
	switch k {
	case Timeout, Interval, Immediate, Watcher:
		return "not stopped"
	case Connection, Listener:
		return "not closed"
	case Hold, Permit:
		return "not released"
	case Future:
		return "not settled"
	default:
		return "not finished"
	}
}
