package deflate

import (
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
)

const (
	// BytesPerTurn is how much a loop compresses before it serves others.
	BytesPerTurn = 2 * PieceSize
	// PieceCost makes short pieces count too.
	PieceCost = 256
	// CopyShare is about how many times faster bytes are copied than compressed.
	CopyShare = 16
)

// Engines has each worker's engine.
var Engines = cluster.NewLocal(func(w *cluster.Worker) Engine { return Engine{core: tasks.Core(w.Loop().Loop)} })

// Engine is one loop's compressor. Those with bytes to compress take turns at it, a piece each. It is loop-only.
type Engine struct {
	Compressor
	core *core.Loop
	line list.Ring[seam.Runner]
	due  bool
	turn uint64
	used int // of that turn's bytes
}

// HasTime reports whether some of this turn's share is left.
func (e *Engine) HasTime() bool {
	if turn := e.core.Turns(); turn != e.turn {
		e.turn, e.used = turn, 0
	}
	return e.used < BytesPerTurn
}

// Spend counts work that took as long as compressing this many bytes.
func (e *Engine) Spend(bytes int) {
	e.HasTime()
	e.used += bytes
}

// Enqueue has step run once, when there is time. The caller goes on until it awaits or
// returns, so that its short writes can be compressed together.
func (e *Engine) Enqueue(step seam.Runner) {
	e.line.Push(step)
	if !e.due {
		e.due = true
		e.core.QueueMicrotask(core.Job{Run: e})
	}
}

// Run does one turn's share.
func (e *Engine) Run() {
	for e.line.Len() > 0 && e.HasTime() {
		e.line.Pop().Run()
	}
	e.due = e.line.Len() > 0
	if e.due {
		e.core.PendNextTurn(e)
	}
}
