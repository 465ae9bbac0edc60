package server

import (
	"cmp"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// readAhead is how much is read while a handler awaits. Reading on at all is
	// what lets it hear that its client has left.
	readAhead = 64 << 10
	// messagesPerTurn bounds the requests or frames that one connection gets served while others wait.
	messagesPerTurn = 128
	// keptSessions bounds a service's spare sessions.
	keptSessions = 128
)

// flow is what carries a session's bytes: a connection, or one stream of one.
type flow interface {
	budget.Holder
	budget.Staller
	pauseInput()
	resumeInput()
	// full reports whether output has to wait for the peer.
	full() bool
	closing() bool
}

// link joins a flow's events to the task that handles its input. It bounds
// the input that is buffered, and counts its memory against the budget.
type link struct {
	loop    *reactor.Loop
	input   buffer.Input
	task    *scheduler.Task
	running bool // the task has started, and not ended
	paused  bool
	uses    uint32 // how often it was reset
	served  int    // messages since the task last yielded
	flow    flow
	holdings
}

// setUp must precede any other call.
func (k *link) setUp(loop *reactor.Loop, f flow) {
	k.loop, k.flow, k.task = loop, f, new(scheduler.Task)
}

// connLink is the session of a whole connection, and its flow. A connection borrows one only
// while it has input or a running handler, so an idle one holds no task and no buffer.
type connLink struct {
	link
	conn *reactor.Conn
}

func (k *connLink) pauseInput() { k.conn.Pause() }

func (k *connLink) resumeInput() { k.conn.Resume() }

func (k *connLink) full() bool { return seam.Open(k.loop).Full(k.conn) }

func (k *link) start(body seam.TaskBody) {
	k.running, k.served = true, 0
	phases := seam.Open(k.loop.Loop)
	k.task = phases.Reusable(k.task)
	phases.Start(k.task, body)
}

// receive keeps p for the task, and starts that unless it is running.
func (k *link) receive(p []byte, body seam.TaskBody) {
	k.input.Add(p)
	k.progress(len(p))
	k.wanting = false
	if k.charge(); !k.running {
		k.start(body)
	} else if k.input.Len() >= budget.Piece(readAhead) {
		k.pause()
	}
}

// pause stops the flow's input until resume or wantInput.
func (k *link) pause() {
	k.paused = true
	k.flow.pauseInput()
}

// resume undoes pause.
func (k *link) resume() {
	k.paused = false
	k.flow.resumeInput()
}

// wantInput is called when what has arrived is not enough. Nothing may be on loan from it.
func (k *link) wantInput() {
	k.input.Recycle()
	k.wanting = true
	if k.charge(); k.paused {
		k.resume()
	}
}

// pace awaits the right to handle one more message: room for its reply, and a fair share of the turn.
func (k *connLink) pace() error {
	if k.served++; k.served > messagesPerTurn {
		k.served = 0
		if err := seam.Open(k.loop.Loop).NextTurn(k.task); err != nil {
			return err
		}
	}
	return k.conn.WaitDrain(k.task)
}

// setDeserted says whether the task, if it waits for a permit, is to give up its place.
func (k *link) setDeserted(deserted bool) { seam.Open(k.loop.Loop).SetDeserted(k.task, deserted) }

func (k *connLink) closing() bool { return seam.Open(k.loop).Closing(k.conn) }

// cancelTask is for OnClose. The connection stays counted while its task runs,
// so that the connection limit bounds tasks too, and a stop waits for them.
func (k *connLink) cancelTask(cause error) {
	seam.Open(k.loop).Retain(k.conn)
	seam.Open(k.loop.Loop).Cancel(k.task, cmp.Or(cause, reactor.ErrClosed))
}

func (k *connLink) detach() {
	k.input.Skip(k.input.Len())
	k.wantInput()
	k.releaseHoldings()
	k.conn = nil
	k.uses++
}

// spares is a worker's own pool.
type spares[T any] []*T

func (s *spares[T]) get() (spare *T) {
	if last := len(*s) - 1; last >= 0 {
		spare, (*s)[last] = (*s)[last], nil
		*s = (*s)[:last]
	}
	return spare
}

func (s *spares[T]) put(spare *T) {
	if len(*s) < keptSessions {
		*s = append(*s, spare)
	}
}
