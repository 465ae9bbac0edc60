// Package tracking keeps account of a loop's asynchronous resources.
//
// A loop that is not tracked has a nil [Tracker], whose resources have nil [Record]s. The methods that
// begin, run and end a resource then do nothing, and are short enough to be inlined as a nil check.
// Everything is loop-only unless it says otherwise.
package tracking

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

// lastID is shared by all loops, so that one table can hold the resources of every worker.
var lastID atomic.Uint64

// Host is what a tracker needs from its loop.
type Host struct {
	// Deliver queues r on the loop, from any goroutine.
	Deliver func(r seam.Runner) bool
	// Contain calls fn, and logs a panic in it.
	Contain func(fn func())
}

// Tracker holds the resources of one loop.
type Tracker struct {
	host    Host
	hooks   hookSets
	running []*Record // innermost last
	unbind  []func()
	// referenced counts the records that keep the loop alive, and handles those of them that are handles.
	referenced, handles int

	began     time.Time
	untracked atomic.Int64
	stopped   atomic.Bool

	mu     sync.Mutex
	live   list.List[*Record]
	faults map[*Record]string // nil unless audited
	closed bool
}

// NewTracker returns a tracker that knows of nothing yet.
func NewTracker(host Host) *Tracker { return &Tracker{host: host, began: time.Now()} }

// Begin notes a resource that the caller has just made.
func (t *Tracker) Begin(kind Kind, detail string) *Record {
	if t == nil {
		return nil
	}
	return t.begin(kind, detail)
}

func (t *Tracker) begin(kind Kind, detail string) *Record {
	return t.open(kind, detail, callerSite()).announce()
}

// BeginIn is Begin for a handle, which a hook may stop: its record is in place before any hook runs.
func (t *Tracker) BeginIn(place **Record, kind Kind, keepsAlive bool) {
	*place = t.open(kind, "", callerSite())
	if *place != nil {
		(*place).keeps.Store(keepsAlive)
		(*place).announce()
	}
}

// Adopt notes a resource that is older than t.
func (t *Tracker) Adopt(kind Kind) *Record { return t.open(kind, "", &site{internal: true}).announce() }

// open returns nil once t is closed.
func (t *Tracker) open(kind Kind, detail string, made *site) *Record {
	r := t.newRecord(kind, detail, made)
	r.muted = t.hooks.calling
	if trigger := t.current(); trigger != nil {
		r.trigger, r.muted = trigger.id, r.muted || trigger.muted
		if made == nil { // as for a connection, which is made long after the call of Listen or Dial
			r.site = trigger.site
		}
	}
	if !t.add(r) {
		return nil
	}
	return r
}

// BeginAnywhere is Begin for any goroutine. From another than the loop's, the Init hook waits for the loop.
func (t *Tracker) BeginAnywhere(kind Kind) *Record {
	if Here() == t {
		return t.Begin(kind, "")
	}
	if r := t.newRecord(kind, "", callerSite()); t.add(r) {
		return r
	}
	return nil
}

func (t *Tracker) newRecord(kind Kind, detail string, made *site) *Record {
	if made == nil {
		made = &site{internal: true}
	}
	r := &Record{tracker: t, id: lastID.Add(1), kind: kind, detail: detail, site: made, created: time.Now()}
	r.node.Value = r
	r.keeps.Store(kind.keepsAlive())
	return r
}

func (t *Tracker) add(r *Record) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.live.PushBack(&r.node)
	}
	return !t.closed
}

// Once makes callback a resource that ends when it has run.
func (t *Tracker) Once(kind Kind, callback seam.Runner) seam.Runner {
	if t == nil {
		return callback
	}
	return t.once(kind, callback)
}

func (t *Tracker) once(kind Kind, callback seam.Runner) seam.Runner {
	return t.Begin(kind, "").Last(callback)
}

// Current returns the id of the resource whose callback is running, or 0.
func (t *Tracker) Current() uint64 {
	if r := t.current(); r != nil {
		return r.id
	}
	return 0
}

func (t *Tracker) current() *Record {
	if len(t.running) == 0 {
		return nil
	}
	return t.running[len(t.running)-1]
}

// Reconcile compares the loop's own counts with the records, to find what is older than t.
func (t *Tracker) Reconcile(handles, reserved int) {
	untracked := max(handles-t.handles, 0)
	if t.referenced == 0 { // or what is reserved is likely to be for one of those
		untracked += reserved
	}
	t.untracked.Store(int64(untracked))
}

// Alive returns the resources that have not been destroyed, oldest first. It is safe from any goroutine.
func (t *Tracker) Alive() (all []Info) {
	t.mu.Lock()
	records, closed := t.live.Values(), t.closed
	t.mu.Unlock()
	if closed {
		return nil
	}
	if n := t.untracked.Load(); n > 0 && !t.stopped.Load() {
		all = append(all, Info{
			Kind: Untracked.String(), Detail: fmt.Sprint(n, " made before tracking began"), Age: time.Since(t.began), KeepsAlive: true,
		})
	}
	for _, r := range records {
		if info := r.info(); info.Running || !r.ended.Load() {
			all = append(all, info)
		}
	}
	return all
}

// Stop notes that the loop was cancelled, after which it does not wait for handles.
func (t *Tracker) Stop() { t.stopped.Store(true) }

// Close destroys what the loop has left behind. Those records stay listed, for [Tracker.Leaks].
func (t *Tracker) Close() {
	t.mu.Lock()
	left := t.live.Values()
	t.closed = true
	t.mu.Unlock()
	for _, unbind := range t.unbind {
		unbind()
	}
	for _, r := range left {
		r.bidFarewell()
	}
}
