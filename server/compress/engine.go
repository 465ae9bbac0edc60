package compress

import (
	"bytes"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server/internal/deflate"
)

var engines = cluster.NewLocal(func(w *cluster.Worker) engine {
	shared := deflate.Engines.Get(w)
	return engine{Engine: shared, compressors: compressors{deflate: &shared.Compressor}}
})

// engine is one loop's compressors. Responses with bytes to compress take turns at it, a piece each.
type engine struct {
	*deflate.Engine
	compressors
	plain, out []byte // for one piece

	// lastEvent spares a message that goes to many subscribers being compressed for each.
	lastEvent map[coding]*memo
}

type memo struct{ plain, blocks []byte }

func (e *engine) enqueue(f *filter) {
	if !f.inLine {
		f.inLine = true
		e.Enqueue((*filterTurn)(f))
	}
}

type filterTurn filter

func (f *filterTurn) Run() {
	f.inLine = false
	(*filter)(f).step()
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
	e.Spend(len(plain) + deflate.PieceCost)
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
		e.Spend(len(plain) / deflate.CopyShare)
	}
	return last.blocks
}
