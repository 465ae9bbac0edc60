package compress

import (
	"bytes"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
)

const (
	// bytesPerTurn is how much a loop compresses before it serves others.
	bytesPerTurn = 2 * pieceSize
	// pieceCost makes short pieces count too.
	pieceCost = 256
)

var engines = cluster.NewLocal(func(w *cluster.Worker) engine { return engine{core: tasks.Core(w.Loop().Loop)} })

// engine is one loop's compressors. Responses with bytes to compress take turns at it, a piece each.
type engine struct {
	core *core.Loop
	compressors
	plain, out []byte // for one piece

	line list.Ring[*filter]
	due  bool
	turn uint64
	used int // of that turn's bytes

	// lastEvent spares a message that goes to many subscribers being compressed for each.
	lastEvent map[coding]*memo
}

type memo struct{ plain, blocks []byte }

func (e *engine) hasTime() bool {
	if turn := e.core.Turns(); turn != e.turn {
		e.turn, e.used = turn, 0
	}
	return e.used < bytesPerTurn
}

// enqueue lets the handler go on until it awaits or returns, so that its short writes are compressed together.
func (e *engine) enqueue(f *filter) {
	if !f.inLine {
		f.inLine = true
		e.line.Push(f)
	}
	if !e.due {
		e.due = true
		e.core.QueueMicrotask(core.Job{Run: e})
	}
}

// Run does one turn's share.
func (e *engine) Run() {
	for e.line.Len() > 0 && e.hasTime() {
		f := e.line.Pop()
		f.inLine = false
		f.step()
	}
	e.due = e.line.Len() > 0
	if e.due {
		e.core.PendNextTurn(e)
	}
}

// encode lends the next bytes of a body until the next call. plain may be empty.
func (e *engine) encode(body *envelope, plain []byte, event, last bool) []byte {
	e.out = body.appendStart(e.out[:0])
	body.note(plain)
	switch {
	case len(plain) == 0:
	case event:
		e.out = append(e.out, e.eventBlocks(body.coding, plain)...)
	default:
		e.out = append(e.out, e.compress(body.coding, plain)...)
	}
	if last {
		e.out = body.appendEnd(e.out)
	}
	return e.out
}

func (e *engine) compress(kind coding, plain []byte) []byte {
	e.hasTime()
	e.used += len(plain) + pieceCost
	return e.blocks(kind, plain)
}

func (e *engine) eventBlocks(kind coding, plain []byte) []byte {
	if e.lastEvent == nil {
		e.lastEvent = map[coding]*memo{gzipCoding: {}, zstdCoding: {}}
	}
	last := e.lastEvent[kind]
	if !bytes.Equal(last.plain, plain) {
		last.plain, last.blocks = append(last.plain[:0], plain...), append(last.blocks[:0], e.compress(kind, plain)...)
	} else {
		const copyShare = 16 // a copy and a checksum take about this much less time
		e.used += len(plain) / copyShare
	}
	return last.blocks
}
