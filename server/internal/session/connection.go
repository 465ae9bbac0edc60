package session

import (
	"cmp"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

// Sockets has the reactor's internal operations on a connection. It belongs to
// no loop, so only the methods that take a *reactor.Conn may be called.
var Sockets = seam.Open(new(reactor.Loop))

// Connection is the session of a whole connection, and its flow. A connection borrows one only
// while it has input or a running handler, so an idle one holds no task and no buffer.
type Connection struct {
	Session
	Conn *reactor.Conn
}

// PauseInput implements [Flow].
func (s *Connection) PauseInput() { s.Conn.Pause() }

// ResumeInput implements [Flow].
func (s *Connection) ResumeInput() { s.Conn.Resume() }

// Receive keeps p for the task, and starts that unless it is running. The caller must not use p afterwards.
func (s *Connection) Receive(p []byte, body seam.TaskBody) {
	s.keep(p)
	s.Progress(len(p))
	s.AwaitsInput = false
	s.updateAccount()
	if !s.Running {
		s.Start(body)
	} else if s.Input.Len() >= budget.Piece(ReadAhead) {
		s.Pause()
	}
}

func (s *Connection) keep(p []byte) {
	if len(p) > budget.Allowance && s.Input.Vacant() {
		if read := Sockets.TakeReceived(s.Conn, p); read != nil {
			s.Input.Adopt(read)
			return
		}
	}
	s.Input.Add(p)
}

// Full reports whether WaitDrain would wait or fail.
func (s *Connection) Full() bool { return Sockets.Full(s.Conn) }

// Pace awaits the right to handle one more message: room for its reply, and a fair share of the turn.
func (s *Connection) Pace() error {
	s.served++
	if s.served > messagesPerTurn {
		s.served = 0
		if err := tasks.NextTurn(s.Task); err != nil {
			return err
		}
	}
	if !s.Full() {
		return nil
	}
	return s.Conn.WaitDrain(s.Task)
}

// Closing reports whether the connection was closed or aborted.
func (s *Connection) Closing() bool { return Sockets.Closing(s.Conn) }

// CancelTask is for OnClose. The connection stays counted while its task runs,
// so that the connection limit bounds tasks too, and a stop waits for them.
func (s *Connection) CancelTask(cause error) {
	Sockets.Retain(s.Conn)
	tasks.Cancel(s.Task, cmp.Or(cause, reactor.ErrClosed))
}

// Detach empties the session, so that another connection can borrow it.
func (s *Connection) Detach() {
	s.Reset()
	s.Conn = nil
}

// Evict implements [budget.Holder].
func (s *Connection) Evict() { s.Conn.Abort(budget.ErrExhausted) }

// AwaitsPeer implements [budget.Staller]. While output is full, input may be left unread by Rota.
func (s *Connection) AwaitsPeer() bool {
	return s.AwaitsInput && !s.Full() || Sockets.Blocked(s.Conn)
}
