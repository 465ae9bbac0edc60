package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
)

// Request is an HTTP request. Only the methods that read the body await.
//
// Any goroutine may use it until its handler returns. After that it gives zero values and
// errors, never another request's data, and the mistake is logged.
type Request handle

func (r *Request) handle() *handle { return (*handle)(r) }

// Method returns the method, such as "GET".
func (r *Request) Method() string { return read(r.handle(), (*request).methodName) }

// Path returns the path, with its escapes decoded.
func (r *Request) Path() string { return read(r.handle(), (*request).unescapedPath) }

// EscapedPath returns the path as it was sent.
func (r *Request) EscapedPath() string {
	return read(r.handle(), func(r *request) string { return string(r.path) })
}

// PathValue returns what a wildcard of the route's pattern matched, decoded, or "".
func (r *Request) PathValue(name string) string {
	return read(r.handle(), func(r *request) string {
		if !r.routed {
			return ""
		}
		return r.match.Value(name, r.path)
	})
}

// Pattern returns the pattern of the route that matched, or "". Once an [http.Handler] has
// returned, it is the one that its [http.ServeMux] matched, or that it gave to [SetPattern].
func (r *Request) Pattern() string { return read(r.handle(), (*request).pattern) }

// RawQuery returns the query as it was sent, without the question mark.
func (r *Request) RawQuery() string {
	return read(r.handle(), func(r *request) string { return string(r.rawQuery) })
}

// Query returns the query's parameters, leaving out malformed ones.
func (r *Request) Query() url.Values {
	query, err := tryRead(r.handle(), func(r *request) url.Values {
		if r.query == nil {
			r.query, _ = url.ParseQuery(string(r.rawQuery))
		}
		return r.query
	})
	if err != nil {
		return url.Values{}
	}
	return query
}

// Host returns the host that the client asked for, with its port if it sent one.
func (r *Request) Host() string {
	return read(r.handle(), func(r *request) string { return string(r.host) })
}

// Proto returns the version of HTTP, such as "HTTP/1.1".
func (r *Request) Proto() string {
	return read(r.handle(), func(r *request) string { return r.transport.proto() })
}

// Header returns the first value of the named field, in any letter case, or "".
func (r *Request) Header(name string) string {
	return read(r.handle(), func(r *request) string { return r.transport.header(name) })
}

// Headers returns a copy of all the header fields.
func (r *Request) Headers() http.Header {
	headers, err := tryRead(r.handle(), func(r *request) http.Header { return r.transport.headers() })
	if err != nil {
		return http.Header{}
	}
	return headers
}

// Trailers returns the fields that followed the body, once that has been read to its end.
func (r *Request) Trailers() http.Header {
	return ask(r.handle(), http.Header{}, func(r *request) http.Header { return r.transport.trailers() })
}

// Cookie returns the named cookie, or [http.ErrNoCookie].
func (r *Request) Cookie(name string) (*http.Cookie, error) {
	return (&http.Request{Header: r.Headers()}).Cookie(strings.TrimSpace(name))
}

// ContentLength returns the body's length, or -1 if the client did not say.
func (r *Request) ContentLength() int64 {
	return read(r.handle(), func(r *request) int64 { return r.contentLength })
}

// LocalAddr returns the address that the client connected to.
func (r *Request) LocalAddr() net.Addr {
	return orNoAddr(read(r.handle(), func(r *request) net.Addr { return r.transport.localAddr() }))
}

// RemoteAddr returns the client's address. Behind one of [Config.TrustedProxies] that
// is taken from X-Forwarded-For, and has port 0 unless the proxy gave one.
func (r *Request) RemoteAddr() net.Addr {
	return orNoAddr(read(r.handle(), (*request).remoteAddr))
}

// orNoAddr spares code that outlived its request a nil pointer.
func orNoAddr(addr net.Addr) net.Addr {
	if addr == nil {
		return new(net.TCPAddr)
	}
	return addr
}

// TLS returns what the connection's handshake agreed, or nil without TLS. It must not be changed.
func (r *Request) TLS() *tls.ConnectionState {
	return read(r.handle(), func(r *request) *tls.ConnectionState { return r.transport.tls() })
}

// Worker returns the worker that serves the request.
func (r *Request) Worker() *cluster.Worker { return r.handle().worker() }

// Task returns the handler's task, for awaiting. It is cancelled when the
// connection is reset or a write fails.
func (r *Request) Task() *scheduler.Task { return r.handle().task() }

// Context returns the task's context, which also ends when the handler returns.
// Any goroutine may keep and use it.
func (r *Request) Context() context.Context { return r.handle().context() }

// CancelOnDrain makes a graceful stop cancel this handler, with
// [cluster.ErrDraining], and not wait for it. It suits a long poll.
func (r *Request) CancelOnDrain() { r.handle().edit((*request).setCancelOnDrain) }

// CancelOnHalfClose makes the client's FIN cancel this handler. That is how most
// clients leave, but a few send it and still wait for the response.
func (r *Request) CancelOnHalfClose() { r.handle().edit((*request).setCancelOnHalfClose) }
