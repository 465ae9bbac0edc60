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

// link joins a connection's callbacks to the task that handles its input. It is
// borrowed only while there is input or a running handler, so an idle
// connection holds no task and no buffer.
type link struct {
	conn    *reactor.Conn
	loop    *reactor.Loop
	input   buffer.Input
	served  int // messages since the task last gave way
	running bool
	paused  bool
	task    *scheduler.Task
	holdings
}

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
		k.paused = true
		k.conn.Pause()
	}
}

// wantInput is called when what has arrived is not enough. Nothing may be on loan from it.
func (k *link) wantInput() {
	k.input.Recycle()
	k.wanting = true
	if k.charge(); k.paused {
		k.paused = false
		k.conn.Resume()
	}
}

// pace awaits the right to handle one more message: room for its reply, and a fair share of the turn.
func (k *link) pace() error {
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

func (k *link) closing() bool { return seam.Open(k.loop).Closing(k.conn) }

// cancelTask is for OnClose. The connection stays counted while its task runs,
// so that the connection limit bounds tasks too, and a stop waits for them.
func (k *link) cancelTask(cause error) {
	seam.Open(k.loop).Retain(k.conn)
	seam.Open(k.loop.Loop).Cancel(k.task, cmp.Or(cause, reactor.ErrClosed))
}

func (k *link) detach() {
	k.input.Skip(k.input.Len())
	k.wantInput()
	k.releaseHoldings()
	k.conn = nil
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
