package server

import (
	"errors"
	"strings"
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
	openers() (openers, error)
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

	// Save and Restore, which go together, let a connection move to another worker process at a reload. It moves
	// between two frames, with its buffered input and output, idle time, addresses and subscriptions.
	//
	// Save is the last call in the old process, in place of Draining and Close, so it should stop the timers and
	// release whatever else State holds. It cannot await. If it fails, the connection drains as it would without Save.
	Save func(c *Conn[S]) (SavedState, error)
	// Restore is the first call in the new process, in place of Open, and may await. If it fails or
	// panics, the connection is closed after what was written, the reason is logged, and Close is not called.
	Restore func(c *Conn[S], saved SavedState) error
	// Name identifies the handler to another release: a connection moves only to one of the same name.
	// Handlers of one [Protocol] that have Save each need their own.
	Name string
}

// tcpService is one listener on one worker.
type tcpService[S any] struct {
	*TCPHandler[S]
	protocol string // see [movedConn]
	layer    *protocolHooks[S]
	worker   *cluster.Worker
	core     *core.Loop
	spares   session.Pool[tcpSession[S]]
}

func (h TCPHandler[S]) openers() (openers, error) {
	open, restore, err := h.stateOpener("", new(protocolHooks[S]))
	o := openers{protocol: strings.TrimSpace("tcp " + h.Name), open: func(w *cluster.Worker, raw *reactor.Conn) reactor.Handler {
		var zero S
		return open(w, raw, zero)
	}}
	if restore != nil {
		o.reopen = restoring(func(string) restorer { return restore })
	}
	return o, err
}

type stateOpener[S any] func(w *cluster.Worker, raw *reactor.Conn, state S) reactor.Handler

// stateOpener returns no restorer unless h has Restore.
func (h TCPHandler[S]) stateOpener(protocol string, layer *protocolHooks[S]) (stateOpener[S], restorer, error) {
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
	if (h.Save == nil) != (h.Restore == nil) {
		problems.Add(errors.New("its Save and Restore functions go together"))
	}
	if h.Save != nil && h.Frame == nil {
		problems.Add(errors.New("its Save function needs a Frame, as a connection moves between two frames"))
	}
	services := cluster.NewLocal(func(w *cluster.Worker) tcpService[S] {
		return tcpService[S]{TCPHandler: &h, protocol: protocol, layer: layer, worker: w, core: tasks.Core(w.Loop().Loop)}
	})
	var restore restorer
	if h.Restore != nil {
		restore = func(w *cluster.Worker, raw *reactor.Conn, m *movedConn, unread []byte) {
			c := new(Conn[S])
			c.serve(raw, services.Get(w))
			c.arrive(m, unread)
		}
	}
	return func(w *cluster.Worker, raw *reactor.Conn, state S) reactor.Handler {
		c := &Conn[S]{State: state}
		events := c.serve(raw, services.Get(w))
		c.work()
		return events
	}, restore, problems.Err()
}

// serve makes c the handler of raw.
func (c *Conn[S]) serve(raw *reactor.Conn, service *tcpService[S]) (events reactor.Handler) {
	c.raw, c.service, events = raw, service, (*connEvents[S])(c)
	seam.Open(c).Raw = raw
	if service.Save != nil {
		events = movableEvents[S]{(*connEvents[S])(c)}
	}
	raw.SetHandler(events)
	return events
}
