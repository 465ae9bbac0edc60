package server

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/rota/rota/internal/outbound"
)

const (
	requestIDField = "X-Request-Id"
	requestIDKey   = "request_id"
	// longestRequestID has room for the ids of common proxies, and keeps a client from swelling every log line.
	longestRequestID = 128
)

// AssignRequestID is a [Middleware] that gives each request an id: that of its X-Request-Id
// field if that is 1 to 128 visible ASCII characters, or else a random one. The id is
// sent back in the same field, and is in the request's context for [RequestID] and
// [NewLogHandler]. Package client sends it on, with the request's W3C trace context. A request that passes it twice keeps its id.
func AssignRequestID(next HandlerFunc) HandlerFunc {
	return func(w *Response, r *Request) error {
		state, err := r.handle().InOwnTask()
		if err != nil {
			return err
		}
		scope := logScopeOf(state.LogContext())
		if scope == nil {
			scope = newLogScope(outbound.Inheritance{
				RequestID: chooseRequestID(r.Header(requestIDField)), TraceParent: r.Header("Traceparent"), TraceState: r.Header("Tracestate"),
			})
		}
		w.Header().Set(requestIDField, scope.passed.RequestID)
		state.LogScope = context.WithValue(r.Context(), logScopeKey{}, scope)
		return next.ServeContext(state.LogScope, w, r)
	}
}

func chooseRequestID(offered string) string {
	invisible := func(c rune) bool { return c <= ' ' || c > '~' }
	if offered == "" || len(offered) > longestRequestID || strings.ContainsFunc(offered, invisible) {
		return rand.Text()
	}
	return offered
}

// RequestID returns the id that [AssignRequestID] gave the request of ctx, or "". A client
// can choose it, so it may not be unique. It is safe from any goroutine.
func RequestID(ctx context.Context) string {
	if scope := logScopeOf(ctx); scope != nil {
		return scope.passed.RequestID
	}
	return ""
}
