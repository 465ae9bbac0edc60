package stdhttp

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// batchSize is how many handlers may wait for a processor before the loop yields its own.
	// A whole turn's worth would leave the cache, and each would need a session and a task.
	batchSize = 32
	// A yield that lasts longer than longYield went to other work too, and is not repeated for a while.
	longYield  = 2 * time.Millisecond
	yieldPause = 10
)

// Runner runs a service's http.Handlers on goroutines, and brings their ends back to its loop.
type Runner struct {
	loop   *scheduler.Loop
	core   *core.Loop
	pool   *pool
	server *http.Server // only for a request's context
	flush  func()       // sends the replies of those that were collected

	mu    sync.Mutex
	ended list.Ring[*Call]
	due   bool // the loop will collect

	// The rest is the loop's own.
	waiting      int // for a goroutine, when last seen
	everyTurn    *scheduler.Watcher
	noYieldUntil time.Duration
	collected    list.Ring[*Call]
}

// NewRunner returns one for w's loop. flush sends the output that is queued there.
func NewRunner(w *cluster.Worker, flush func()) *Runner {
	rs := &Runner{loop: w.Loop().Loop, pool: newPool(), core: tasks.Core(w.Loop().Loop), flush: flush}
	rs.server = &http.Server{ErrorLog: slog.NewLogLogger(rs.loop.Logger().Handler(), slog.LevelError)}
	context.AfterFunc(w.Draining(), rs.pool.close)
	return rs
}

func (rs *Runner) start(x *Call) {
	if rs.everyTurn == nil {
		// Or the watcher would hold the first request's context values for good.
		rs.core.Under(context.Background(), func() { rs.everyTurn = rs.loop.OnCheck(rs.endTurn) })
		rs.everyTurn.Unref()
	}
	rs.waiting = rs.pool.run((*callJob)(x))
}

// endTurn spares a short handler the waking of the loop, and a finished reply
// a wait in line behind the output of open streams.
func (rs *Runner) endTurn() {
	if rs.waiting > 0 {
		rs.CatchUp()
	}
	rs.collect(true)
}

// BatchWaits reports whether enough handlers wait for a processor to call CatchUp.
func (rs *Runner) BatchWaits() bool { return rs.waiting >= batchSize }

// CatchUp lets a batch of handlers run in the middle of a turn. It must not be called in a task.
func (rs *Runner) CatchUp() {
	rs.waiting = 0
	if rs.core.Now() < rs.noYieldUntil {
		return
	}
	began := rs.core.Clock()
	runtime.Gosched()
	if took := rs.core.Clock() - began; took > longYield {
		rs.noYieldUntil = rs.core.Now() + yieldPause*took
	}
	rs.collect(true)
}

// end is called on a handler's goroutine.
func (rs *Runner) end(x *Call) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.ended.Push(x)
	if !rs.due {
		rs.due = rs.core.Deliver(rs)
	}
}

// Run is the delivery that end asked for.
func (rs *Runner) Run() { rs.collect(false) }

func (rs *Runner) collect(stillDue bool) {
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
