package tlsstream

// The loop and a handshake's goroutine take turns, and never run on it at once: the
// socket is not read during a step, and a step's output is sent when it has ended.

import (
	"bytes"
	"context"
	"net"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// handshakeCost is about what one holds once it has begun: a goroutine's stack, keys and messages.
const handshakeCost = 32 << 10

// stage goes round in this order, and from anywhere to over.
type stage uint8

const (
	awaitingPeer stage = iota
	queued
	stepping
	over
)

type handshake struct {
	stream  *Stream
	done    func(error)
	stage   stage
	node    list.Node[*handshake]
	queue   *list.List[*handshake] // the host's list that holds node
	since   time.Duration          // when it began to await the peer
	slot    *scheduler.Timer       // active while its step counts as computing
	account budget.Account

	resume chan func(func()) // nil until it has a goroutine
	cancel context.CancelFunc

	// These are the goroutine's during a step.
	deliver func(func())
	written []byte
}

func newHandshake(s *Stream, done func(error)) *handshake {
	h := &handshake{stream: s, done: done}
	h.node.Value = h
	s.wire.await = h.awaitInput
	s.wire.write = func(p []byte) { h.written = append(h.written, p...) }
	return h
}

func (h *handshake) receive(p []byte) {
	s := h.stream
	s.wire.in = bytes.Clone(p)
	h.account.Set(s.host.core.Ledger(), h, h.account.Bytes()+len(p))
	s.host.enqueue(h)
	s.updateReading()
}

// Evict implements [budget.Holder].
func (h *handshake) Evict() { h.stream.later(func() { h.fail(budget.ErrExhausted) }) }

func (h *handshake) step() {
	s := h.stream
	h.stage = stepping
	h.account.Set(s.host.core.Ledger(), h, handshakeCost)
	deliver := s.host.core.Reserve()
	if h.resume != nil {
		h.resume <- deliver
		return
	}
	var ctx context.Context
	ctx, h.cancel = context.WithCancel(context.Background())
	h.resume, h.deliver = make(chan func(func()), 1), deliver
	go h.run(ctx, s.tls.HandshakeContext)
}

// run is the goroutine. The config's callbacks, which are a user's code, run here.
func (h *handshake) run(ctx context.Context, hs func(context.Context) error) {
	var err error
	returned := false
	defer func() {
		if !returned {
			err = tasks.Crash(recover())
		}
		if h.deliver != nil {
			h.deliver(func() { h.finished(err) })
		}
	}()
	err = hs(ctx)
	returned = true
}

func (h *handshake) awaitInput() error {
	if h.deliver != nil {
		h.deliver(h.paused)
		h.deliver = <-h.resume
	}
	if h.deliver == nil {
		return net.ErrClosed
	}
	return nil
}

// endStep reports whether the handshake is still wanted.
func (h *handshake) endStep() bool {
	if h.stage == over {
		return false
	}
	h.stream.out.Add(h.written)
	h.written = nil
	h.stream.sendOwnRecords()
	return true
}

func (h *handshake) paused() {
	if h.endStep() {
		h.stream.host.park(h)
		h.stream.updateReading()
	}
}

func (h *handshake) finished(err error) {
	if !h.endStep() || h.stream.events == nil {
		return
	}
	if err != nil {
		h.fail(err)
		return
	}
	s := h.stream
	h.end()
	s.wire.await, s.wire.write = nil, s.queueRecord
	s.keep(s.host.takeBuffer(s.tls)) // records may have come with the handshake's last
	s.keep(s.wire.in)
	s.wire.in, s.backlog = nil, true
	s.takeOver()
	s.SetReading(s.reading)
	h.done(nil)
}

func (h *handshake) fail(err error) {
	if h.stage != over {
		h.stream.giveUpHandshake()
		h.stream.host.core.Invoke(seam.Func(func() { h.done(err) }))
	}
}

func (s *Stream) giveUpHandshake() {
	if s.hs != nil {
		s.hs.end()
		s.tls = nil
		if s.events != nil {
			s.updateReading()
		}
	}
}

func (h *handshake) end() {
	h.stage, h.stream.hs = over, nil
	h.account.Release()
	if h.resume != nil {
		h.cancel()
		close(h.resume)
	}
	h.stream.host.remove(h)
}
