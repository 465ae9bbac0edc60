// Package gopool runs jobs that may block on pooled goroutines.
//
// While jobs wait, exactly one spare goroutine is on its way to them. So a batch
// of short jobs is run by one goroutine, with no switch between them, and a job
// that blocks or computes holds up no other.
package gopool

import (
	"sync"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
)

// keptIdle bounds the goroutines that wait for work, each of which keeps its stack.
const keptIdle = 128

// Crew is safe from any goroutine. Its callers bound the number of jobs.
type Crew struct {
	mu        sync.Mutex
	called    sync.Cond
	jobs      list.Ring[seam.Runner]
	idle      int
	coming    bool // a goroutine was called, and has not yet looked
	disbanded bool
}

// New returns a crew with no goroutines.
func New() *Crew {
	c := new(Crew)
	c.called.L = &c.mu
	return c
}

// Go runs job, which must recover its own panics. It returns how many jobs have yet to begin.
func (c *Crew) Go(job seam.Runner) (waiting int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs.Push(job)
	c.callSpare()
	return c.jobs.Len()
}

// Disband ends the idle goroutines, and keeps none from now on. Jobs still run.
func (c *Crew) Disband() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disbanded, c.idle = true, 0
	c.called.Broadcast()
}

func (c *Crew) callSpare() {
	if c.coming || c.jobs.Len() == 0 {
		return
	}
	if c.coming = true; c.idle == 0 {
		go c.work()
		return
	}
	c.idle--
	c.called.Signal()
}

func (c *Crew) work() {
	for job := c.next(true); job != nil; job = c.next(false) {
		job.Run()
	}
}

// next returns nil when the goroutine should end.
func (c *Crew) next(wasCalled bool) seam.Runner {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.coming = c.coming && !wasCalled; c.jobs.Len() == 0; c.coming = false {
		if c.disbanded || c.idle >= keptIdle {
			return nil
		}
		c.idle++
		c.called.Wait()
	}
	job := c.jobs.Pop()
	c.callSpare()
	return job
}
