package server

import (
	"errors"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// TCPService is a [TCPHandler] with any type of state.
type TCPService interface {
	opener() (opener, error)
}

// TCPHandler serves connections that each carry a state of type S. Its functions
// run on the connection's loop, and must not block. It needs Frame or Open.
//
// Open, Frame, Idle and End run one at a time, in order, and may await on [Conn.Task];
// the next frame waits meanwhile, as it does while the output is full. An error
// from one of them closes the connection, after what was written, and is given
// to Close; without a Close it is logged. So is a panic, which is always logged.
type TCPHandler[S any] struct {
	// Framing cuts the input into frames. Without one, a frame is whatever has arrived.
	Framing Framing
	// MaxFrame bounds a received frame, with its header or delimiter. A larger one
	// closes the connection with [ErrFrameTooLarge]. The default is 4 MiB.
	MaxFrame int
	// IdleTimeout closes a connection, with [reactor.ErrReadTimeout], if nothing arrives
	// for this long while none of its functions is running. By default there is
	// none, and TCP keep-alive finds dead peers.
	IdleTimeout time.Duration

	// Open is called first. It may serve the whole connection through [Conn.Stream]:
	// without a Frame, the connection is closed when Open returns.
	Open func(c *Conn[S]) error
	// Frame is called for each frame, which is borrowed until it returns.
	Frame func(c *Conn[S], frame []byte) error
	// End is called after the last frame, when the peer has half-closed. The
	// connection stays open until it is closed, or IdleTimeout or a stop finds it
	// quiet. Without End, it is closed at once. Input that stops inside a frame
	// closes it with [io.ErrUnexpectedEOF].
	End func(c *Conn[S]) error
	// Idle is called when IdleTimeout passes, in place of closing, and again after each such
	// time. quiet is the sum of those times since a byte last arrived. It suits a heartbeat:
	// send one, or give up with an error.
	Idle func(c *Conn[S], quiet time.Duration) error
	// Draining is called when a graceful stop begins, even while another function
	// awaits. It cannot await, and should see that the connection closes. Without
	// it, the connection is closed after a second of quiet between frames.
	Draining func(c *Conn[S])
	// Close is called last, exactly once, and may await. cause is nil if the
	// connection ended in order and all output reached the kernel.
	Close func(c *Conn[S], cause error)
}

// tcpService is one listener on one worker.
type tcpService[S any] struct {
	*TCPHandler[S]
	worker *cluster.Worker
	core   *core.Loop
	spares session.Pool[tcpSession[S]]
}

func (h TCPHandler[S]) opener() (opener, error) {
	open, err := h.stateOpener()
	return func(w *cluster.Worker, raw *reactor.Conn) reactor.Handler {
		var zero S
		return open(w, raw, zero)
	}, err
}

type stateOpener[S any] func(w *cluster.Worker, raw *reactor.Conn, state S) reactor.Handler

func (h TCPHandler[S]) stateOpener() (stateOpener[S], error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxFrame", &h.MaxFrame, 4<<20)
	setting.Default(&problems, "IdleTimeout", &h.IdleTimeout, 0)
	if builtIn, ok := h.Framing.(interface{ check(maxFrame int) error }); ok {
		problems.Add(builtIn.check(h.MaxFrame))
	}
	if h.Frame == nil && h.Open == nil {
		problems.Add(errors.New("its Frame function is nil, and so is Open"))
	}
	if h.Idle != nil && h.IdleTimeout == 0 {
		problems.Add(errors.New("its Idle function needs an IdleTimeout"))
	}
	services := cluster.NewLocal(func(w *cluster.Worker) tcpService[S] {
		return tcpService[S]{TCPHandler: &h, worker: w, core: tasks.Core(w.Loop().Loop)}
	})
	return func(w *cluster.Worker, raw *reactor.Conn, state S) reactor.Handler {
		c := &Conn[S]{State: state, raw: raw, service: services.Get(w)}
		seam.Open(c).Raw = raw
		raw.SetHandler((*connEvents[S])(c))
		c.work()
		return (*connEvents[S])(c)
	}, problems.Err()
}
