package tlsstream

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// stepsAtOnce keeps a burst of handshakes from taking the loop's processor for
	// long. Only the loop starts a step, so it gets a turn between any few.
	stepsAtOnce = 4
	// assuredHandshakes may be under way however short memory is, as their peers take a round trip to answer.
	assuredHandshakes = 16
	// longestStep is far more than the arithmetic takes. A longer one is blocked, as on
	// fetching a certificate, and no longer holds up the others.
	longestStep = 50 * time.Millisecond
	// maxSilence is how long a peer may keep its place silent while others wait for one.
	maxSilence = time.Second
)

var errDisplaced = errors.New("tls: the peer stalled in its handshake while others waited")

// Host is what the streams of one loop share. It is loop-only.
type Host struct {
	loop                   *scheduler.Loop
	core                   *core.Loop
	records                bytes.Buffer // lent to each connection in turn
	opened, joined, sealed []byte
	vectors                [32][]byte

	limit, begun, computing int
	// A handshake that has begun goes first, as finishing it makes room.
	fresh, resumed, parked list.List[*handshake]
	recheck                *scheduler.Timer
	warning                sync.Once
}

// NewHost returns a host that gives at most limit handshakes a goroutine.
func NewHost(loop *scheduler.Loop, limit int) *Host {
	return &Host{loop: loop, core: tasks.Core(loop), limit: limit}
}

func (h *Host) enqueue(hs *handshake) {
	hs.stage = queued
	if hs.resume == nil {
		hs.moveTo(&h.fresh)
	} else {
		hs.moveTo(&h.resumed)
	}
	h.advance()
}

func (h *Host) park(hs *handshake) {
	hs.stage, hs.since = awaitingPeer, h.core.Clock()
	hs.moveTo(&h.parked)
	h.stopComputing(hs)
	h.advance()
}

func (h *Host) remove(hs *handshake) {
	hs.moveTo(nil)
	if hs.resume != nil {
		h.begun--
		h.stopComputing(hs)
		h.core.Pend(seam.Func(h.advance))
	}
}

func (h *Host) stopComputing(hs *handshake) {
	if hs.slot.Stop() {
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
		hs := next.Value
		hs.moveTo(nil)
		h.computing++
		hs.slot = h.loop.SetTimeout(longestStep, func() {
			h.computing--
			h.advance()
		})
		hs.step()
	}
}

// makeRoom keeps clients that begin a handshake and fall silent from locking others out.
func (h *Host) makeRoom() bool {
	if h.begun < h.limit && (h.begun < assuredHandshakes || !budget.Crowded()) {
		return true
	}
	oldest := h.parked.Front()
	if oldest == nil {
		return false
	}
	if wait := oldest.Value.since + maxSilence - h.core.Clock(); wait > 0 {
		if h.recheck == nil {
			h.recheck = h.loop.SetTimeout(wait, h.advance)
			h.recheck.Unref()
		}
		h.recheck.Reset(wait)
		return false
	}
	oldest.Value.fail(errDisplaced)
	return true
}

func (h *handshake) moveTo(queue *list.List[*handshake]) {
	if h.queue != nil {
		h.queue.Remove(&h.node)
	}
	h.queue = queue
	if queue != nil {
		queue.PushBack(&h.node)
	}
}
