package websocket

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/published"
)

// Handler serves connections that each carry a state of type S. A zero field takes its
// default. Its functions run on the connection's loop, one at a time. They may await, on
// [Conn.Task], and must not block. Nothing is read while one runs, not even a ping.
//
// An error from Open or Message closes the connection, with the code of a [*CloseError] or
// else 1011. It is given to Close; without a Close it is logged, unless it is a CloseError.
type Handler[S any] struct {
	// Origins lists the other sites whose pages may connect, such as "https://app.example.com",
	// "example.com" for any scheme, "*.example.com", or "*" for all. Others get 403.
	// Pages of this host, and clients that send no Origin, always may.
	Origins []string
	// Subprotocols are in order of preference. A client that offers none of them gets none.
	Subprotocols []string
	// MaxMessage bounds a received message, after it is inflated. A larger one closes with 1009. The default is 4 MiB.
	MaxMessage int
	// PingInterval is the quiet time after which the client is pinged. The default is half of IdleTimeout.
	PingInterval time.Duration
	// IdleTimeout, rounded up to whole PingIntervals, closes a connection on which nothing
	// arrives, not even a pong. The default is 60 s, or two PingIntervals if that is set.
	IdleTimeout time.Duration
	// BinaryTopics sends published messages as binary, and not as text.
	BinaryTopics bool
	// Compression agrees on permessage-deflate (RFC 7692) with the clients that offer it. Each message is compressed
	// by itself, so a connection holds no compressor. One that is under 128 bytes, or would not shrink, is sent as it is.
	// A message's size then says something about its content: do not put a secret and a stranger's text in the same one.
	Compression bool

	// Accept sees a valid request before it is upgraded, and returns the connection's state.
	// It may set header fields. Its error is answered as any HTTP handler's is. The upgrade
	// can still fail afterwards, so leave whatever Close must undo to Open.
	Accept func(w *server.Response, r *server.Request) (S, error)
	// Open is called first.
	Open func(c *Conn[S]) error
	// Message is called for each message, whose data is borrowed until it returns.
	// Without it, a message closes the connection with 1003. At a stop or a reload it
	// gets all that the client sent before it saw the Close frame, though Send then fails.
	Message func(c *Conn[S], m Message) error
	// Close is called last, exactly once for each connection that was upgraded. cause is
	// nil if either side closed with 1000, 1001 or no code. A client that just hangs up
	// gives [io.ErrUnexpectedEOF].
	Close func(c *Conn[S], cause error)

	// Save and Restore let a connection move to another worker process at a reload, even in the middle of a
	// message; see [server.TCPHandler.Save]. Save is the last call in the old process, in place of Close.
	Save func(c *Conn[S]) (server.SavedState, error)
	// Restore is the first call in the new one, in place of Accept and Open. If it fails, the connection
	// is closed with the code of a [*CloseError] or else 1001, the reason is logged, and Close is not called.
	Restore func(c *Conn[S], saved server.SavedState) error
	// Name identifies the handler to another release. If several have Save, each needs its own.
	Name string
}

// Message is text, which is valid UTF-8, or binary.
type Message struct {
	Data   []byte
	Binary bool
}

// endpoint is a Handler with its defaults.
type endpoint[S any] struct {
	Handler[S]
	origins  origins
	protocol *server.Protocol[Conn[S]]
}

// New returns the HTTP handler that upgrades requests for h, or what is wrong with h.
// Middleware and guards around it cover the upgrade, and not the connection's life.
func New[S any](h Handler[S]) (server.HandlerFunc, error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxMessage", &h.MaxMessage, 4<<20)
	setting.Default(&problems, "IdleTimeout", &h.IdleTimeout, cmp.Or(2*max(h.PingInterval, 0), time.Minute))
	setting.Default(&problems, "PingInterval", &h.PingInterval, (h.IdleTimeout+1)/2)
	if h.PingInterval >= h.IdleTimeout {
		problems.Add(fmt.Errorf("PingInterval is %v: it must be less than IdleTimeout, %v", h.PingInterval, h.IdleTimeout))
	}
	for _, name := range h.Subprotocols {
		if !http1.ValidName(name) {
			problems.Add(fmt.Errorf("%q is not a valid name for a subprotocol", name))
		}
	}
	if h.Open == nil && h.Message == nil {
		problems.Add(errors.New("the handler's Message function is nil, and so is Open"))
	}
	h.MaxMessage = min(h.MaxMessage, math.MaxInt/4) // so that sums cannot overflow
	e := &endpoint[S]{Handler: h, origins: parseOrigins(&problems, h.Origins)}
	var err error
	e.protocol, err = server.NewProtocol("websocket", e.withMoves(server.TCPHandler[Conn[S]]{
		Framing:     framing{maxMessage: h.MaxMessage, binary: h.BinaryTopics},
		MaxFrame:    max(compressedLimit(h.MaxMessage), ws.MaxControlFramePayloadSize) + ws.MaxHeaderSize,
		IdleTimeout: h.PingInterval,
		Open:        func(tcp *server.Conn[Conn[S]]) error { return connOf(tcp).open() },
		Frame:       func(tcp *server.Conn[Conn[S]], frame []byte) error { return connOf(tcp).receive(frame) },
		End:         func(tcp *server.Conn[Conn[S]]) error { return connOf(tcp).end() },
		Idle:        func(tcp *server.Conn[Conn[S]], quiet time.Duration) error { return connOf(tcp).idle(quiet) },
		Draining:    func(tcp *server.Conn[Conn[S]]) { connOf(tcp).drain() },
		Close:       func(tcp *server.Conn[Conn[S]], cause error) { connOf(tcp).closed(cause) },
	}))
	problems.Add(err)
	if problems.Err() != nil {
		return nil, fmt.Errorf("websocket: %w", problems.Err())
	}
	hooks := seam.Open(e.protocol)
	hooks.Incomplete = func(tcp *server.Conn[Conn[S]], input []byte) { connOf(tcp).receiveIncomplete(input) }
	hooks.WritePublished = func(tcp *server.Conn[Conn[S]], message []byte, frames *published.Frames) error {
		return connOf(tcp).writePublished(message, frames)
	}
	if e.Compression {
		hooks.Held = func(tcp *server.Conn[Conn[S]]) int { return connOf(tcp).outboxBytes() }
	}
	e.carryOwnState()
	return e.upgrade, nil
}
