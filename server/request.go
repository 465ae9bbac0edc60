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
	"github.com/rota/rota/server/internal/exchange"
)

// Request is an HTTP request. Only the methods that read the body await.
//
// Any goroutine may use it until its handler returns. After that it gives zero values and
// errors, never another request's data, and the mistake is logged.
type Request exchange.Handle

func (r *Request) handle() *exchange.Handle { return (*exchange.Handle)(r) }

// Method returns the method, such as "GET".
func (r *Request) Method() string { return exchange.Read(r.handle(), (*exchange.Request).MethodName) }

// Path returns the path, with its escapes decoded.
func (r *Request) Path() string { return exchange.Read(r.handle(), (*exchange.Request).UnescapedPath) }

// EscapedPath returns the path as it was sent.
func (r *Request) EscapedPath() string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string { return string(r.Path) })
}

// PathValue returns what a wildcard of the route's pattern matched, decoded, or "".
func (r *Request) PathValue(name string) string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string {
		if !r.Routed {
			return ""
		}
		return r.Match.Value(name, r.RoutedPath())
	})
}

// Pattern returns the pattern of the route that matched, or "". Once an [http.Handler] has
// returned, it is the one that its [http.ServeMux] matched, or that it gave to [SetPattern].
func (r *Request) Pattern() string { return exchange.Read(r.handle(), (*exchange.Request).Pattern) }

// RawQuery returns the query as it was sent, without the question mark.
func (r *Request) RawQuery() string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string { return string(r.RawQuery) })
}

// Query returns the query's parameters, leaving out malformed ones.
func (r *Request) Query() url.Values {
	query, err := exchange.TryRead(r.handle(), func(r *exchange.Request) url.Values {
		if r.Query == nil {
			r.Query, _ = url.ParseQuery(string(r.RawQuery))
		}
		return r.Query
	})
	if err != nil {
		return url.Values{}
	}
	return query
}

// Host returns the host that the client asked for, with its port if it sent one.
func (r *Request) Host() string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string { return string(r.Host) })
}

// Proto returns the version of HTTP, such as "HTTP/1.1".
func (r *Request) Proto() string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string { return r.Transport.Proto() })
}

// Header returns the first value of the named field, in any letter case, or "".
func (r *Request) Header(name string) string {
	return exchange.Read(r.handle(), func(r *exchange.Request) string { return r.Transport.Header(name) })
}

// Headers returns a copy of all the header fields.
func (r *Request) Headers() http.Header {
	headers, err := exchange.TryRead(r.handle(), func(r *exchange.Request) http.Header { return r.Transport.Headers() })
	if err != nil {
		return http.Header{}
	}
	return headers
}

// Trailers returns the fields that followed the body, once that has been read to its end.
func (r *Request) Trailers() http.Header {
	return exchange.Query(r.handle(), http.Header{}, func(r *exchange.Request) http.Header { return r.Transport.Trailers() })
}

// Cookie returns the named cookie, or [http.ErrNoCookie].
func (r *Request) Cookie(name string) (*http.Cookie, error) {
	return (&http.Request{Header: r.Headers()}).Cookie(strings.TrimSpace(name))
}

// ContentLength returns the body's length, or -1 if the client did not say.
func (r *Request) ContentLength() int64 {
	return exchange.Read(r.handle(), func(r *exchange.Request) int64 { return r.ContentLength })
}

// LocalAddr returns the address that the client connected to.
func (r *Request) LocalAddr() net.Addr {
	return orNoAddr(exchange.Read(r.handle(), func(r *exchange.Request) net.Addr { return r.Transport.LocalAddr() }))
}

// RemoteAddr returns the client's address. Behind one of [Config.TrustedProxies] that
// is taken from X-Forwarded-For, and has port 0 unless the proxy gave one.
func (r *Request) RemoteAddr() net.Addr {
	return orNoAddr(exchange.Read(r.handle(), (*exchange.Request).RemoteAddr))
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
	return exchange.Read(r.handle(), func(r *exchange.Request) *tls.ConnectionState { return r.Transport.TLS() })
}

// Worker returns the worker that serves the request. The connection's next request may have another.
func (r *Request) Worker() *cluster.Worker { return r.handle().Worker() }

// Task returns the handler's task, for awaiting. It is cancelled when the
// connection is reset or a write fails.
func (r *Request) Task() *scheduler.Task { return r.handle().Task() }

// Context returns the task's context, which also ends when the handler returns.
// Any goroutine may keep and use it.
func (r *Request) Context() context.Context { return r.handle().Context() }

// CancelOnDrain makes a graceful stop cancel this handler, with
// [cluster.ErrDraining], and not wait for it. It suits a long poll.
func (r *Request) CancelOnDrain() { r.handle().Edit((*exchange.Request).SetCancelOnDrain) }

// CancelOnHalfClose makes the client's FIN cancel this handler. That is how most
// clients leave, but a few send it and still wait for the response.
func (r *Request) CancelOnHalfClose() { r.handle().Edit((*exchange.Request).SetCancelOnHalfClose) }
