package server

import (
	"crypto/tls"
	"net"
	"net/http"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// transport is one version of HTTP, beneath a Request and its Response. Only
// the methods that take a task await.
type transport interface {
	connection() *reactor.Conn
	proto() string
	localAddr() net.Addr
	remoteAddr() net.Addr
	tls() *tls.ConnectionState
	header(name string) string
	// headerList joins the values of all fields of that name.
	headerList(name string) string
	headers() http.Header
	trailers() http.Header
	// nextBodyBytes returns from 1 to limit bytes of the body, which it lends until the next call.
	nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error)
	// bodyArrived reports whether one call of nextBodyBytes would return all of the body, without awaiting.
	bodyArrived() bool
	// describe fills in an http.Handler's request, but for its context and body.
	describe(x *stdExchange) error
	// hold counts this many more bytes against the memory budget, until the request ends.
	hold(bytes int)
	// awaitTurn is called before a body that is held whole grows towards this size.
	awaitTurn(t *scheduler.Task, size int) error
	// claimRoom reports whether the memory budget has room for a reply that is about to be queued.
	claimRoom(size int) bool
	// peerFinished reports whether the client has half-closed.
	peerFinished() bool

	inform(status int, fields *fieldList) error
	// sendHead commits w. whole says that the handler has no more to do with the request.
	sendHead(w *response, contentType string, whole bool) error
	// sendShort is sendHead for a whole response, followed by all of its body.
	sendShort(w *response, contentType string, body []byte) error
	sendBody(p []byte) error
	// chunked reports whether the body is sent in chunks, which the bytes for sendShared must then be.
	chunked() bool
	sendShared(s *buffer.Shared) error
	// failure returns why queued output was lost, or nil.
	failure() error
	hasRoom() bool
	awaitRoom(t *scheduler.Task) error
	flush()
	// backlog returns how much output waits for the client.
	backlog() int
	// concludeEarly ends the response with result while its handler is still running.
	concludeEarly(result error)
	// abort breaks the response off, and cancels its handler.
	abort(cause error)
}
