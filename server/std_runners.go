package server

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/gopool"
)

const (
	// stdBatch is how many handlers may wait for a processor before the loop lends them its own.
	// A whole turn's worth would leave the cache, and each would need a session and a task.
	stdBatch = 32
	// A loan that lasts longer than longLoan went to other work too, and is not repeated for a while.
	longLoan  = 2 * time.Millisecond
	loanPause = 10
)

// stdRunners runs a service's http.Handlers on goroutines, and brings their ends back to its loop.
type stdRunners struct {
	loop  *scheduler.Loop
	crew  *gopool.Crew
	flush func() // sends the replies of those that were collected

	mu    sync.Mutex
	ended list.Ring[*stdExchange]
	due   bool // the loop will collect

	// The rest is the loop's own.
	waiting   int // for a goroutine, when last seen
	everyTurn *scheduler.Watcher
	noLoanTil time.Duration
	collected list.Ring[*stdExchange]
}

func newStdRunners(w *cluster.Worker) *stdRunners {
	r := &stdRunners{loop: w.Loop().Loop, crew: gopool.New(), flush: seam.Open(w.Loop()).FlushBatch}
	context.AfterFunc(w.Draining(), r.crew.Disband)
	return r
}

func (r *stdRunners) start(x *stdExchange) {
	if r.everyTurn == nil {
		// Or the watcher would hold the first request's context values for good.
		seam.Open(r.loop).Under(context.Background(), func() { r.everyTurn = r.loop.OnCheck(r.endTurn) })
		r.everyTurn.Unref()
	}
	r.waiting = r.crew.Go((*stdJob)(x))
}

// endTurn spares a short handler the waking of the loop, and a finished reply
// a wait in line behind the output of open streams.
func (r *stdRunners) endTurn() {
	if r.waiting > 0 {
		r.catchUp()
	}
	r.collect(true)
}

// catchUp lets a batch of handlers run in the middle of a turn. It must not be called in a task.
func (r *stdRunners) catchUp() {
	phases := seam.Open(r.loop)
	if r.waiting = 0; phases.Now() < r.noLoanTil {
		return
	}
	began := phases.Clock()
	runtime.Gosched()
	if took := phases.Clock() - began; took > longLoan {
		r.noLoanTil = phases.Now() + loanPause*took
	}
	r.collect(true)
}

// end is called on a handler's goroutine.
func (r *stdRunners) end(x *stdExchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended.Push(x); !r.due {
		r.due = seam.Open(r.loop).Deliver(r)
	}
}

// Run is the delivery that end asked for.
func (r *stdRunners) Run() { r.collect(false) }

func (r *stdRunners) collect(stillDue bool) {
	r.mu.Lock()
	r.ended.MoveTo(&r.collected)
	r.due = r.due && stillDue
	r.mu.Unlock()
	if r.collected.Len() == 0 {
		return
	}
	for r.collected.Len() > 0 {
		r.collected.Pop().handlerEnded()
	}
	r.loop.QueueMicrotask(r.flush) // behind the tasks that were just woken
}
