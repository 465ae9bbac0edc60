package stdhttp

import (
	"sync"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

// keptIdle bounds the goroutines that wait for work, each of which keeps its stack.
const keptIdle = 128

// pool runs jobs that may block on pooled goroutines. While jobs wait, exactly one spare goroutine has been
// woken for them. So one goroutine runs a batch of short jobs without a switch, and a job that blocks holds up no other.
//
// It is safe from any goroutine. Its callers bound the number of jobs.
type pool struct {
	mu     sync.Mutex
	called sync.Cond
	jobs   list.Ring[seam.Runner]
	idle   int
	coming bool // a goroutine was called, and has not yet looked
	closed bool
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
	p.coming = true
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
	}
}

// next returns nil when the goroutine should end.
func (p *pool) next(wasCalled bool) seam.Runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.coming = p.coming && !wasCalled; p.jobs.Len() == 0; p.coming = false {
		if p.closed || p.idle >= keptIdle {
			return nil
		}
		p.idle++
		p.called.Wait()
	}
	job := p.jobs.Pop()
	p.callSpare()
	return job
}
