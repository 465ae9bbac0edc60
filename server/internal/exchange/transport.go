package exchange

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// Transport is one version of HTTP, beneath a request and its response. Its methods are loop-only, but for
// those of requestHead. Only the methods that take a task await.
type Transport interface {
	requestHead
	requestBody
	responseOutput
	memoryAccount

	// FillRequest fills in an http.Handler's request, but for its context and body. It may use target as r.URL.
	FillRequest(r *http.Request, target *url.URL) (local net.Addr, err error)
	// IsDraining reports whether the connection has been told that its worker is draining.
	IsDraining() bool
	// PeerFinished reports whether the client has half-closed.
	PeerFinished() bool
	// FinishEarly ends the response with result while its handler is still running.
	FinishEarly(result error)
	// Abort breaks the response off, and cancels its handler.
	Abort(cause error)
}

// requestHead is read by any goroutine that holds the request's lock.
type requestHead interface {
	Proto() string
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
	TLS() *tls.ConnectionState
	Header(name string) string
	// HeaderList joins the values of all fields of that name.
	HeaderList(name string) string
	Headers() http.Header
	// AppendHeader appends the fields in order. Host may be among them.
	AppendHeader(fields []http2.Field) []http2.Field
}

type requestBody interface {
	// NextBodyBytes returns from 1 to limit bytes of the body, which it lends until the next call.
	NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error)
	// BodyArrived reports whether one call of NextBodyBytes would return all of the body, without awaiting.
	BodyArrived() bool
	Trailers() http.Header
}

type responseOutput interface {
	Inform(status int, fields *Fields) error
	// SendHead commits w. whole says that the handler has no more to do with the request.
	SendHead(w *Response, contentType string, whole bool) error
	// SendShort is SendHead for a whole response, followed by all of its body.
	SendShort(w *Response, contentType string, body []byte) error
	SendBody(p []byte) error
	// Chunked reports whether the body is sent in chunks, which the bytes for SendShared must then be.
	Chunked() bool
	SendShared(s *buffer.Shared) error
	Flush()
	HasRoom() bool
	AwaitRoom(t *scheduler.Task) error
	// Backlog returns how much output waits for the client.
	Backlog() int
	// Failure returns why nothing more can reach the client, or nil.
	Failure() error
	// KeepWriteDeadline applies a handler's write deadline to the output that it leaves queued.
	KeepWriteDeadline(deadline time.Time)
}

// memoryAccount is implemented by embedding a session.Session.
type memoryAccount interface {
	Hold(bytes int)
	AwaitPermit(t *scheduler.Task, size int) error
	ClaimRoom(size int) bool
	// AwaitsPeer reports whether the next move is the client's.
	AwaitsPeer() bool
}

// ConnOwner is the further ability of a transport whose request has the connection to itself, as in HTTP/1.
type ConnOwner interface {
	// HandOver gives the connection, and its unparsed input, to the handler that open returns.
	HandOver(open func(*reactor.Conn) reactor.Handler) error
	WasHandedOver() bool
	// LendSocket returns a second handle on the socket for a goroutine to write to, or nil.
	LendSocket() net.Conn
	// LeaveBody says that the handler reads no more of the body. It may await.
	LeaveBody(rest UnreadBody)
}

// UnreadBody is what becomes of the part of a body that its handler did not read.
type UnreadBody uint8

// Unless one of these says otherwise, a short body of known length is skipped, and any other closes the connection.
const (
	SkipIfShort UnreadBody = iota
	CloseConnection
	SkipChunksNow
	SkipChunksAfterResponse
)

// Adapter is an http.Handler that is running, as its request and transport see it.
type Adapter interface {
	// Draining follows the start of a graceful stop.
	Draining()
	// ClientFinished follows the client's FIN.
	ClientFinished()
	// Abandon says that nothing more can be sent.
	Abandon(cause error)
	// BodyUnwanted reports whether the handler will read no more. asked says that it has begun to.
	BodyUnwanted(asked bool) bool
	// Hijacking reports whether the head is sent because the handler takes the connection over.
	Hijacking() bool
	WriteDeadline() time.Time
}

// LaterOf returns the later of two deadlines.
func LaterOf(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
