package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// transport is one version of HTTP, beneath a request and its response. Its methods are loop-only, but for
// those of requestHead. Only the methods that take a task await.
type transport interface {
	requestHead
	requestBody
	responseOutput
	memoryAccount

	// fillRequest fills in an http.Handler's request, but for its context and body. It may use target as r.URL.
	fillRequest(r *http.Request, target *url.URL) (local net.Addr, err error)
	// isDraining reports whether the connection has been told that its worker is draining.
	isDraining() bool
	// peerFinished reports whether the client has half-closed.
	peerFinished() bool
	// concludeEarly ends the response with result while its handler is still running.
	concludeEarly(result error)
	// abort breaks the response off, and cancels its handler.
	abort(cause error)
}

// requestHead is read by any goroutine that holds the request's lock.
type requestHead interface {
	proto() string
	localAddr() net.Addr
	remoteAddr() net.Addr
	tls() *tls.ConnectionState
	header(name string) string
	// headerList joins the values of all fields of that name.
	headerList(name string) string
	headers() http.Header
}

type requestBody interface {
	// nextBodyBytes returns from 1 to limit bytes of the body, which it lends until the next call.
	nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error)
	// bodyArrived reports whether one call of nextBodyBytes would return all of the body, without awaiting.
	bodyArrived() bool
	trailers() http.Header
}

type responseOutput interface {
	inform(status int, fields *fieldList) error
	// sendHead commits w. whole says that the handler has no more to do with the request.
	sendHead(w *response, contentType string, whole bool) error
	// sendShort is sendHead for a whole response, followed by all of its body.
	sendShort(w *response, contentType string, body []byte) error
	sendBody(p []byte) error
	// chunked reports whether the body is sent in chunks, which the bytes for sendShared must then be.
	chunked() bool
	sendShared(s *buffer.Shared) error
	flush()
	hasRoom() bool
	awaitRoom(t *scheduler.Task) error
	// backlog returns how much output waits for the client.
	backlog() int
	// failure returns why nothing more can reach the client, or nil.
	failure() error
}

// memoryAccount is implemented by embedding a session.Session.
type memoryAccount interface {
	hold(bytes int)
	awaitTurn(t *scheduler.Task, size int) error
	claimRoom(size int) bool
}

// connOwner is the further ability of a transport whose request has the connection to itself, as in HTTP/1.
type connOwner interface {
	// handOver gives the connection, and its unparsed input, to the handler that open returns.
	handOver(open func(*reactor.Conn) reactor.Handler) error
	wasHandedOver() bool
	// lendSocket returns a second handle on the socket for a goroutine to write to, or nil.
	lendSocket() net.Conn
	// keepWriteDeadline applies a handler's write deadline to the output that it leaves queued.
	keepWriteDeadline(deadline time.Time)
	// leaveBody says that the handler reads no more of the body. It may await.
	leaveBody(rest unreadBody)
}

// unreadBody is what becomes of the part of a body that its handler did not read.
type unreadBody uint8

// Unless one of these says otherwise, a short body of known length is skipped, and any other closes the connection.
const (
	skipIfShort unreadBody = iota
	closeConnection
	skipChunksNow
	skipChunksAfterResponse
)

// stream is the further ability of a transport that shares its connection, as in HTTP/2.
type stream interface {
	// setWriteDeadline keeps the write timeout from resetting the stream sooner. It is safe from any goroutine.
	setWriteDeadline(deadline time.Time)
}

// adapter is an http.Handler that is running, as its request and transport see it.
type adapter interface {
	// draining follows the start of a graceful stop.
	draining()
	// clientFinished follows the client's FIN.
	clientFinished()
	// abandon says that nothing more can be sent.
	abandon(cause error)
	// bodyUnwanted reports whether the handler will read no more. asked says that it has begun to.
	bodyUnwanted(asked bool) bool
	// hijacking reports whether the head is sent because the handler takes the connection over.
	hijacking() bool
	writeDeadline() time.Time
}
