package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/buffer"
	"github.com/rota/rota/internal/route"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/internal/vitals"
	"github.com/rota/rota/scheduler"
)

// Request is an HTTP request. It is loop-only, and valid until its handler
// returns. Only the methods that read the body await.
type Request struct {
	transport transport
	response  *Response
	task      *scheduler.Task
	service   *httpService
	match     route.Match[HandlerFunc]
	timeline  vitals.Timeline

	method, path, rawQuery, host []byte // path is escaped
	contentLength                int64
	requestState
}

// requestState is the part that starts at zero for each request.
type requestState struct {
	outcome           route.Outcome
	lent              bool // from its handler's start until its last line is logged
	inHandler         bool
	routed            bool
	cancelOnDrain     bool
	cancelOnHalfClose bool
	patient           bool // its body has no minimum rate
	soughtClient      bool
	client            *net.TCPAddr // from X-Forwarded-For
	std               *stdExchange // while an http.Handler runs
	stdPattern        string
	maxBodyBytes      int
	query             url.Values
	body              *body
	wholeBody         []byte        // as much as ReadBody has read
	pooledBody        *buffer.Bytes // holds wholeBody, if that is only borrowed
	bodyRead          bool
	readingBody       bool
	bodyErr           error
	identified        context.Context // what AssignRequestID made
}

// Method returns the method, such as "GET".
func (r *Request) Method() string {
	r.mustBeLent()
	for _, common := range [...]string{http.MethodGet, http.MethodPost, http.MethodHead, http.MethodPut, http.MethodDelete} {
		if string(r.method) == common {
			return common
		}
	}
	return string(r.method)
}

// Path returns the path, with its escapes decoded.
func (r *Request) Path() string {
	path, _ := url.PathUnescape(r.EscapedPath()) // a bad escape never reaches a handler
	return path
}

// EscapedPath returns the path as it was sent.
func (r *Request) EscapedPath() string {
	r.mustBeLent()
	return string(r.path)
}

// PathValue returns what a wildcard of the route's pattern matched, decoded, or "".
func (r *Request) PathValue(name string) string {
	r.mustBeLent()
	if !r.routed {
		return ""
	}
	return r.match.Value(name, r.path)
}

// Pattern returns the pattern of the route that matched, or "". Once an [http.Handler] has
// returned, it is the one that its [http.ServeMux] matched, or that it gave to [SetPattern].
func (r *Request) Pattern() string {
	if r.stdPattern != "" || !r.routed {
		return r.stdPattern
	}
	return r.match.Pattern
}

// RawQuery returns the query as it was sent, without the question mark.
func (r *Request) RawQuery() string {
	r.mustBeLent()
	return string(r.rawQuery)
}

// Query returns the query's parameters, leaving out malformed ones.
func (r *Request) Query() url.Values {
	r.mustBeLent()
	if r.query == nil {
		r.query, _ = url.ParseQuery(r.RawQuery())
	}
	return r.query
}

// Host returns the host that the client asked for, with its port if it sent one.
func (r *Request) Host() string {
	r.mustBeLent()
	return string(r.host)
}

// Proto returns the version of HTTP, such as "HTTP/1.1".
func (r *Request) Proto() string {
	r.mustBeLent()
	return r.transport.proto()
}

// Header returns the first value of the named field, in any letter case, or "".
func (r *Request) Header(name string) string {
	r.mustBeLent()
	return r.transport.header(name)
}

// Headers returns a copy of all the header fields.
func (r *Request) Headers() http.Header {
	r.mustBeLent()
	return r.transport.headers()
}

// Trailers returns the fields that followed the body, once that has been read to its end.
func (r *Request) Trailers() http.Header {
	r.mustBeLent()
	return r.transport.trailers()
}

// Cookie returns the named cookie, or [http.ErrNoCookie].
func (r *Request) Cookie(name string) (*http.Cookie, error) {
	return (&http.Request{Header: r.Headers()}).Cookie(strings.TrimSpace(name))
}

// ContentLength returns the body's length, or -1 if the client did not say.
func (r *Request) ContentLength() int64 {
	r.mustBeLent()
	return r.contentLength
}

// LocalAddr returns the address that the client connected to.
func (r *Request) LocalAddr() net.Addr {
	r.mustBeLent()
	return r.transport.localAddr()
}

// RemoteAddr returns the client's address. Behind one of [Config.TrustedProxies] that
// is taken from X-Forwarded-For, and has port 0 unless the proxy gave one.
func (r *Request) RemoteAddr() net.Addr {
	r.mustBeLent()
	if client := r.forwardedClient(); client != nil {
		return client
	}
	return r.transport.remoteAddr()
}

// TLS returns what the connection's handshake agreed, or nil without TLS. It must not be changed.
func (r *Request) TLS() *tls.ConnectionState {
	r.mustBeLent()
	return r.transport.tls()
}

// Worker returns the worker that serves the request.
func (r *Request) Worker() *cluster.Worker { return r.service.worker }

// Task returns the handler's task, for awaiting. It is cancelled when the
// connection is reset or a write fails.
func (r *Request) Task() *scheduler.Task {
	r.mustBeLent()
	return r.task
}

// Context returns the task's context, which also ends when the handler returns.
// Any goroutine may keep and use it.
func (r *Request) Context() context.Context {
	r.mustBeLent()
	return r.task.Context()
}

// CancelOnDrain makes a graceful stop cancel this handler, with
// [cluster.ErrDraining], and not wait for it. It suits a long poll.
func (r *Request) CancelOnDrain() {
	r.mustBeLent()
	r.timeline.Stream()
	if r.cancelOnDrain = true; r.warned() {
		r.cancel(cluster.ErrDraining)
	}
}

// CancelOnHalfClose makes the client's FIN cancel this handler. That is how most
// clients leave, but a few send it and still wait for the response.
func (r *Request) CancelOnHalfClose() {
	r.mustBeLent()
	if r.cancelOnHalfClose = true; r.transport.peerFinished() {
		r.cancel(errHalfClosed)
	}
}

func (r *Request) begin() {
	r.lent, r.inHandler, r.maxBodyBytes, r.response.status = true, true, r.service.cfg.MaxBodyBytes, http.StatusOK
	r.beginMeasuring()
}

// mustBeLent cannot tell a request that has been lent again to another client, except in debug mode.
func (r *Request) mustBeLent() {
	if seam.Open(r.service.worker.Loop().Loop).MustBeOnLoop(); !r.lent {
		panic(misuse)
	}
}

// warned reports whether the request's connection has been told that its worker is draining.
func (r *Request) warned() bool { return seam.Open(r.service.worker).Warned(r.transport.connection()) }

// draining follows the start of a graceful stop.
func (r *Request) draining() {
	if r.inHandler && r.cancelOnDrain {
		r.cancel(cluster.ErrDraining)
	} else if r.std != nil {
		r.std.draining()
	}
}

func (r *Request) cancel(cause error) { seam.Open(r.task.Loop()).Cancel(r.task, cause) }

func (r *Request) isHead() bool { return string(r.method) == http.MethodHead }
