package stdhttp

import (
	"runtime"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/coro"
)

const (
	// keptIdle bounds the goroutines that wait for work, each of which keeps its stack.
	keptIdle = 128
	// A spare that takes longer than lateSpare to come has found every processor busy.
	lateSpare = 2 * time.Millisecond
)

// pool runs jobs that may block on pooled goroutines. While jobs wait, exactly one spare goroutine has been
// woken for them. So one goroutine runs a batch of short jobs without a switch, and a job that blocks holds up no other.
//
// It is safe from any goroutine. Its callers bound the number of jobs.
type pool struct {
	mu       sync.Mutex
	called   sync.Cond
	jobs     list.Ring[seam.Runner]
	idle     int
	coming   bool // a goroutine was called, and has not yet looked
	calledAt time.Time
	begun    uint64 // jobs so far
	closed   bool
}

// newPool returns a pool with no goroutines.
func newPool() *pool {
	p := new(pool)
	p.called.L = &p.mu
	return p
}

// run runs job, which must recover its own panics. It returns how many jobs have yet to begin.
func (p *pool) run(job seam.Runner) (waiting int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs.Push(job)
	p.callSpare()
	return p.jobs.Len()
}

// close ends the idle goroutines, and keeps none from now on. Jobs still run.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed, p.idle = true, 0
	p.called.Broadcast()
}

func (p *pool) callSpare() {
	if p.coming || p.jobs.Len() == 0 {
		return
	}
	p.coming, p.calledAt = true, time.Now()
	if p.idle == 0 {
		go p.work()
		return
	}
	p.idle--
	p.called.Signal()
}

func (p *pool) work() {
	for job := p.next(true); job != nil; job = p.next(false) {
		job.Run()
		if coro.Locked() {
			return // the job may have changed its thread for good, so Go must end that with the goroutine
		}
	}
}

// next returns nil when the goroutine should end.
func (p *pool) next(wasCalled bool) seam.Runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if wasCalled {
			p.standBack()
			p.coming = false
		}
		if p.jobs.Len() > 0 {
			break
		}
		if p.closed || p.idle >= keptIdle {
			return nil
		}
		p.idle++
		p.called.Wait()
		wasCalled = true
	}
	p.begun++
	job := p.jobs.Pop()
	p.callSpare()
	return job
}

// standBack keeps a late spare from joining goroutines that compute, for as long as they get through the jobs. Go runs a goroutine
// that was just woken ahead of those that it has preempted, so each preemption would add one more, and the loops would wait for all.
func (p *pool) standBack() {
	if p.jobs.Len() == 0 || time.Since(p.calledAt) < lateSpare {
		return
	}
	for progress := true; progress && p.jobs.Len() > 0; {
		before := p.begun
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
		progress = p.begun != before
	}
}
