package server

import (
	"net"
	"net/http"

	"github.com/rota/rota/scheduler"
)

// transport is one version of HTTP, beneath a Request and its Response. Only
// the methods that take a task await.
type transport interface {
	proto() string
	localAddr() net.Addr
	remoteAddr() net.Addr
	header(name string) string
	headers() http.Header
	trailers() http.Header
	// nextBodyBytes returns from 1 to limit bytes of the body, which it lends until the next call.
	nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error)
	// hold counts this many more bytes against the memory budget, until the request ends.
	hold(bytes int)
	// awaitTurn is called before a body that is held whole grows towards this size.
	awaitTurn(t *scheduler.Task, size int) error
	// peerFinished reports whether the client has half-closed.
	peerFinished() bool

	inform(status int, fields *Header) error
	// sendHead commits w. whole says that the handler has no more to do with the request.
	sendHead(w *Response, contentType string, whole bool) error
	sendBody(p []byte) error
	hasRoom() bool
	awaitRoom(t *scheduler.Task) error
	flush()
}
