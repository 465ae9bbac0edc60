package websocket

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/server/internal/deflate"
)

// minCompressed is the size below which a message would shrink too little to be worth the time.
const minCompressed = 128

// spareCompressors are for goroutines other than a loop's.
var spareCompressors = sync.Pool{New: func() any { return new(deflate.Compressor) }}

// format is how a message is framed for a client.
type format struct {
	op         ws.OpCode
	windowBits uint8 // 0 if it is not compressed
}

// pieceSize keeps to a small window by compressing no more than that at a time.
func (f format) pieceSize() int {
	if f.windowBits < maxWindowBits {
		return 1 << f.windowBits
	}
	return deflate.PieceSize
}

// stepSize is the most that a loop compresses without a pause.
func (f format) stepSize() int {
	const mostPieces = 32
	return min(mostPieces*f.pieceSize(), deflate.PieceSize)
}

// compressesAtOnce reports whether a message is quick enough to need no place in the engine's line.
func (f format) compressesAtOnce(size int, engine *deflate.Engine) bool {
	const short = 4 << 10
	return size <= short || size <= f.stepSize() && engine.HasTime()
}

// cost is that of compressing size bytes, for [deflate.Engine.Spend].
func (f format) cost(size int) int { return size + (1+size/f.pieceSize())*deflate.PieceCost }

// appendCompressed adds plain to a frame that is being built in dst, which starts empty.
func (f format) appendCompressed(dst []byte, with *deflate.Compressor, plain []byte) []byte {
	if len(dst) == 0 {
		dst = append(dst, make([]byte, ws.MaxHeaderSize)...)
	}
	for piece := range slices.Chunk(plain, f.pieceSize()) {
		dst = append(dst, with.Piece(piece)...)
	}
	return dst
}

// finish returns the frame within built, or nil if a message of this size would be no larger uncompressed.
func (f format) finish(built []byte, size int) []byte {
	end := len(built) - len(syncTail)
	length := end - ws.MaxHeaderSize
	if length >= size {
		return nil
	}
	var room [ws.MaxHeaderSize]byte
	header := appendHeader(room[:0], ws.Header{Fin: true, Rsv: compressedBit, OpCode: f.op, Length: int64(length)})
	start := ws.MaxHeaderSize - len(header)
	copy(built[start:], header)
	return built[start:end]
}

// outgoing is a message for one connection or for a topic's subscribers, which may be on several loops.
type outgoing struct {
	format
	plain   *buffer.Shared                // its frame without compression
	frame   atomic.Pointer[buffer.Shared] // the one to send; nil until it has been compressed
	waiting atomic.Int64                  // the outboxes that have it

	compressing sync.Mutex // guards the rest
	size        int
	rest, built []byte
}

// newOutgoing copies message.
func newOutgoing(f format, message []byte) *outgoing {
	plain := appendFrame(make([]byte, 0, ws.MaxHeaderSize+len(message)), f.op, message)
	return outgoingFrom(f, buffer.Share(plain), len(message))
}

// outgoingFrom takes the plain frame of a message of this size.
func outgoingFrom(f format, plain *buffer.Shared, size int) *outgoing {
	m := &outgoing{format: f, plain: plain, size: size, rest: plain.Bytes()[len(plain.Bytes())-size:]}
	if f.windowBits == 0 {
		m.frame.Store(plain)
	}
	return m
}

// step compresses some more. If another loop is doing so, it gives up the turn instead.
func (m *outgoing) step(engine *deflate.Engine) {
	if !m.compressing.TryLock() {
		engine.Spend(deflate.BytesPerTurn)
		return
	}
	defer m.compressing.Unlock()
	if len(m.rest) == 0 {
		return
	}
	n := min(len(m.rest), m.stepSize())
	engine.Spend(m.cost(n))
	m.built, m.rest = m.appendCompressed(m.built, &engine.Compressor, m.rest[:n]), m.rest[n:]
	if len(m.rest) > 0 {
		return
	}
	frame := m.plain
	if compressed := m.finish(m.built, m.size); compressed != nil {
		frame = buffer.Share(bytes.Clone(compressed))
	}
	m.built = nil
	m.frame.Store(frame)
}

// hold and release count m against the memory budget once, for as long as any outbox has it.
func (m *outgoing) hold() {
	if m.waiting.Add(1) == 1 {
		budget.AddShared(m.memory())
	}
}

func (m *outgoing) release() {
	if m.waiting.Add(-1) == 0 {
		budget.AddShared(-m.memory())
	}
}

func (m *outgoing) memory() int {
	const overhead = 256
	return cap(m.plain.Bytes()) + overhead
}
