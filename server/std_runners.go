package server

import (
	"context"
	"log/slog"
	"net/http"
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
	loop   *scheduler.Loop
	crew   *gopool.Crew
	server *http.Server // only for a request's context
	flush  func()       // sends the replies of those that were collected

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
	rs := &stdRunners{loop: w.Loop().Loop, crew: gopool.New(), flush: seam.Open(w.Loop()).FlushBatch}
	rs.server = &http.Server{ErrorLog: slog.NewLogLogger(rs.loop.Logger().Handler(), slog.LevelError)}
	context.AfterFunc(w.Draining(), rs.crew.Disband)
	return rs
}

func (rs *stdRunners) start(x *stdExchange) {
	if rs.everyTurn == nil {
		// Or the watcher would hold the first request's context values for good.
		seam.Open(rs.loop).Under(context.Background(), func() { rs.everyTurn = rs.loop.OnCheck(rs.endTurn) })
		rs.everyTurn.Unref()
	}
	rs.waiting = rs.crew.Go((*stdJob)(x))
}

// endTurn spares a short handler the waking of the loop, and a finished reply
// a wait in line behind the output of open streams.
func (rs *stdRunners) endTurn() {
	if rs.waiting > 0 {
		rs.catchUp()
	}
	rs.collect(true)
}

// batchWaits reports whether enough handlers wait for a processor to call catchUp.
func (rs *stdRunners) batchWaits() bool { return rs.waiting >= stdBatch }

// catchUp lets a batch of handlers run in the middle of a turn. It must not be called in a task.
func (rs *stdRunners) catchUp() {
	phases := seam.Open(rs.loop)
	if rs.waiting = 0; phases.Now() < rs.noLoanTil {
		return
	}
	began := phases.Clock()
	runtime.Gosched()
	if took := phases.Clock() - began; took > longLoan {
		rs.noLoanTil = phases.Now() + loanPause*took
	}
	rs.collect(true)
}

// end is called on a handler's goroutine.
func (rs *stdRunners) end(x *stdExchange) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.ended.Push(x); !rs.due {
		rs.due = seam.Open(rs.loop).Deliver(rs)
	}
}

// Run is the delivery that end asked for.
func (rs *stdRunners) Run() { rs.collect(false) }

func (rs *stdRunners) collect(stillDue bool) {
	rs.mu.Lock()
	rs.ended.MoveTo(&rs.collected)
	rs.due = rs.due && stillDue
	rs.mu.Unlock()
	if rs.collected.Len() == 0 {
		return
	}
	for rs.collected.Len() > 0 {
		rs.collected.Pop().handlerEnded()
	}
	rs.loop.QueueMicrotask(rs.flush) // behind the tasks that were just woken
}
