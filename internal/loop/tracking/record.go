package tracking

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

// Info is a resource at one moment. It converts to scheduler.Resource, which describes the fields.
type Info struct {
	ID, Trigger         uint64
	Kind, Detail        string
	Age                 time.Duration
	KeepsAlive, Running bool
	Internal            bool
	Stack               string
}

// Record is one resource. It is destroyed once it has ended and none of its callbacks is queued or running.
type Record struct {
	tracker     *Tracker
	node        list.Node[*Record]
	id, trigger uint64
	kind        Kind
	detail      string
	site        *site
	created     time.Time
	// muted is for what a hook made, directly or not. Hooks that heard of it could feed themselves for ever.
	muted bool

	announced, counted, destroyed bool
	queued                        int

	keeps, ended atomic.Bool
	running      atomic.Int32
}

func (r *Record) info() Info {
	running := r.running.Load() > 0
	waitedFor := r.keeps.Load() && (!r.kind.isHandle() || !r.tracker.stopped.Load())
	return Info{
		ID: r.id, Trigger: r.trigger, Kind: r.kind.String(), Detail: r.detail, Age: time.Since(r.created),
		KeepsAlive: running || waitedFor, Running: running, Internal: r.site.internal, Stack: r.site.stack,
	}
}

// Stack returns where r was made, or nothing if r is nil.
func (r *Record) Stack() string {
	if r == nil {
		return ""
	}
	return r.site.stack
}

func (r *Record) announce() *Record {
	if r != nil && !r.announced {
		r.announced = true
		r.Keep(r.keeps.Load())
		r.tracker.fire(initEvent, r)
	}
	return r
}

// Keep notes whether r keeps its loop alive.
func (r *Record) Keep(keeps bool) {
	if r == nil || keeps == r.counted {
		return
	}
	change := -1
	r.counted = keeps
	if keeps {
		change = 1
	}
	r.keeps.Store(keeps)
	r.tracker.referenced += change
	if r.kind.isHandle() {
		r.tracker.handles += change
	}
}

// Enter begins one of r's callbacks. Use it as in "defer r.Enter().Leave()".
func (r *Record) Enter() *Record {
	if r != nil {
		r.enter()
	}
	return r
}

func (r *Record) enter() {
	r.running.Add(1) // first, or a hook that ends r would destroy it too soon
	r.announce()
	r.tracker.running = append(r.tracker.running, r)
	returned := false
	defer func() {
		if !returned { // a hook called runtime.Goexit before the caller could defer Leave
			r.leave()
		}
	}()
	r.tracker.fire(beforeEvent, r)
	returned = true
}

// EnterLast is Enter for the callback with which r ends.
func (r *Record) EnterLast() *Record {
	r.Enter().End()
	return r
}

// Leave ends the callback that Enter began.
func (r *Record) Leave() {
	if r != nil {
		r.leave()
	}
}

func (r *Record) leave() {
	t := r.tracker
	defer func() {
		t.running = slices.Delete(t.running, len(t.running)-1, len(t.running))
		r.running.Add(-1)
		r.destroyIfOver()
	}()
	t.fire(afterEvent, r)
}

// Wrap makes callback one of r's. The result must be run once, and r is not destroyed until then.
func (r *Record) Wrap(callback seam.Runner) seam.Runner {
	if r == nil {
		return callback
	}
	return r.wrap(callback)
}

func (r *Record) wrap(callback seam.Runner) seam.Runner {
	r.queued++
	return seam.Func(func() {
		r.queued--
		defer r.Enter().Leave()
		callback.Run()
	})
}

// Last makes callback the one with which r ends. It is safe from any goroutine.
func (r *Record) Last(callback seam.Runner) seam.Runner {
	if r == nil {
		return callback
	}
	return seam.Func(func() {
		defer r.EnterLast().Leave()
		callback.Run()
	})
}

// End notes that r is over. Further calls do nothing.
func (r *Record) End() {
	if r != nil {
		r.end()
	}
}

func (r *Record) end() {
	r.ended.Store(true)
	r.announce()
	r.Keep(false)
	r.destroyIfOver()
}

// EndAnywhere is End for any goroutine. It runs no hook itself, so the caller may hold a lock.
func (r *Record) EndAnywhere() {
	if r != nil {
		r.ended.Store(true)
		r.tracker.host.Deliver(seam.Func(r.end)) // if it is too late, Close destroys r
	}
}

func (r *Record) destroyIfOver() {
	if r.ended.Load() && r.queued == 0 && r.running.Load() == 0 {
		r.tracker.mu.Lock()
		r.tracker.live.Remove(&r.node)
		r.tracker.mu.Unlock()
		r.bidFarewell()
	}
}

func (r *Record) bidFarewell() {
	r.announce()
	if !r.destroyed {
		r.destroyed = true
		r.tracker.fire(destroyEvent, r)
	}
}
