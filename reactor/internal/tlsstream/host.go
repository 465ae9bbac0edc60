package tlsstream

import (
	"errors"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

const (
	// stepsAtOnce keeps a burst of handshakes from taking the loop's processor for
	// long. Only the loop starts a step, so it gets a turn between any few.
	stepsAtOnce = 4
	// longestStep is far more than the arithmetic takes. A longer one is blocked, as on
	// fetching a certificate, and no longer holds up the others.
	longestStep = 50 * time.Millisecond
	// dawdling is how long a peer may keep its place silent while others wait for one.
	dawdling = time.Second
)

var errDisplaced = errors.New("tls: the peer stalled in its handshake while others waited")

// Host is what the streams of one loop share. It is loop-only.
type Host struct {
	loop           *scheduler.Loop
	opened, joined []byte
	vectors        [32][]byte

	limit, begun, computing int
	// A handshake that has begun goes first, as finishing it makes room.
	fresh, resumed, parked list.List[*handshake]
	review                 *scheduler.Timer
}

// NewHost returns a host that gives at most limit handshakes a goroutine.
func NewHost(loop *scheduler.Loop, limit int) *Host { return &Host{loop: loop, limit: limit} }

func (h *Host) enqueue(shake *handshake) {
	if shake.stage = queued; shake.resume == nil {
		shake.join(&h.fresh)
	} else {
		shake.join(&h.resumed)
	}
	h.advance()
}

func (h *Host) park(shake *handshake) {
	shake.stage, shake.since = awaitingPeer, seam.Open(h.loop).Clock()
	shake.join(&h.parked)
	h.stopComputing(shake)
	h.advance()
}

func (h *Host) remove(shake *handshake) {
	if shake.join(nil); shake.resume != nil {
		h.begun--
		h.stopComputing(shake)
		seam.Open(h.loop).Pend(seam.Func(h.advance))
	}
}

func (h *Host) stopComputing(shake *handshake) {
	if shake.slot.Stop() {
		h.computing--
	}
}

func (h *Host) advance() {
	for h.computing < stepsAtOnce {
		next := h.resumed.Front()
		if next == nil && h.fresh.Front() != nil && h.makeRoom() {
			next = h.fresh.Front()
			h.begun++
		}
		if next == nil {
			return
		}
		shake := next.Value
		shake.join(nil)
		h.computing++
		shake.slot = h.loop.SetTimeout(longestStep, func() {
			h.computing--
			h.advance()
		})
		shake.step()
	}
}

// makeRoom keeps clients that begin a handshake and fall silent from locking others out.
func (h *Host) makeRoom() bool {
	if h.begun < h.limit {
		return true
	}
	oldest := h.parked.Front()
	if oldest == nil {
		return false
	}
	if wait := oldest.Value.since + dawdling - seam.Open(h.loop).Clock(); wait > 0 {
		if h.review == nil {
			h.review = h.loop.SetTimeout(wait, h.advance)
			h.review.Unref()
		}
		h.review.Reset(wait)
		return false
	}
	oldest.Value.fail(errDisplaced)
	return true
}

func (h *handshake) join(line *list.List[*handshake]) {
	if h.line != nil {
		h.line.Remove(&h.node)
	}
	if h.line = line; line != nil {
		line.PushBack(&h.node)
	}
}
