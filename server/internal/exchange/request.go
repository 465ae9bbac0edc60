// Package exchange holds the state of one HTTP request and its response, whichever version carries them.
//
// A handler reaches that state through a [Handle]. An engine implements [Transport], and takes each request through
// [Request.Begin], [Service.Serve], [Request.EndHandler], [Response.FinishSending], [Response.Finish] and [Request.End].
// A [Request] and a [Response] belong to their loop, unless a method says otherwise.
package exchange

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/admission"
	"github.com/rota/rota/server/internal/route"
)

// Request is the state behind a server.Request. Its transport reuses it for later requests.
type Request struct {
	Transport Transport
	Owner     ConnOwner // nil unless the transport is one
	Outer     Outer     // nil unless the request is nested
	Response  *Response
	Service   *Service
	Loop      *scheduler.Loop
	Core      *core.Loop
	Task      *scheduler.Task
	Match     route.Match[RouteHandler]
	Timeline  metrics.Timeline
	Ticket    admission.Ticket
	access
	bodyTimer bodyTimer

	Method, Path, RawQuery, Host []byte // path is escaped
	ContentLength                int64
	requestState
}

// Init must precede any other call.
func (r *Request) Init(s *Service, t Transport, w *Response, task *scheduler.Task) {
	r.Service, r.Loop, r.Core = s, s.Worker.Loop().Loop, s.Core
	r.Transport, r.Response, r.Task = t, w, task
	w.Request = r
}

// Reset prepares the request and its response for the connection's next request.
func (r *Request) Reset() {
	w := r.Response
	r.requestState, w.responseState = requestState{}, responseState{}
	w.Header.reset()
	w.Trailer.reset()
}

// requestState is the part that starts at zero for each request.
type requestState struct {
	// These need the lock in access.
	Outcome        route.Outcome
	Routed         bool
	RoutedBy       *route.Table[RouteHandler] // nil if only the listener's own Mux has routed it
	routedPath     []byte                     // set if Path may differ from it
	adapterPattern string
	Query          url.Values

	RootRoute         *string // the name of its route in the listener's own Mux, if there is one
	InHandler         bool
	cancelOnDrain     bool
	CancelOnHalfClose bool
	NoMinBodyRate     bool       // its body has no minimum rate
	awaiting          int        // calls that may await, and have not returned
	Adapter           Adapter    // while an http.Handler runs
	Timeout           *Timeout   // the innermost
	filtering         *filtering // nil without a Filter
	MaxBodyBytes      int
	WholeBody         []byte        // as much as ReadBody has read
	replayed          int           // how much of WholeBody a stream of the body has given again
	pooledBody        *buffer.Bytes // holds WholeBody, if that is only borrowed
	bodyOwned         bool          // ReadBody has given WholeBody away
	BodyRead          bool
	BodyReplaced      bool // by middleware, so it may not have ContentLength bytes
	readingBody       bool
	lentBytes         []byte // what the body's source last returned
	lentToOther       bool   // to a task that may outlive the handler
	bodyErr           error
	LogScope          context.Context // what AssignRequestID made
}

// Begin precedes the handler, in its task. arrived is as much of the body as can be read without the loop.
func (r *Request) Begin(task *scheduler.Task, arrived []byte) {
	if r.current.Load() == nil {
		r.current.Store(r.newHandle())
	}
	r.Task, r.InHandler, r.MaxBodyBytes, r.Response.Status = task, true, r.Service.Cfg.MaxBodyBytes, http.StatusOK
	r.goroutine, r.arrived, r.arrivedTaken = r.Core.Goroutine(), arrived, 0
	r.bodyTimer.credit, r.bodyTimer.expired = r.Service.Cfg.BodyTimeout, false
	r.BeginMeasuring()
}

// EndHandler follows the handler's return. It reports whether another task is still in a call, or holds some of the input.
func (r *Request) EndHandler() (inUse bool) {
	if r.edited.Load() {
		r.makeEdits()
	}
	r.InHandler = false
	r.Ticket.Leave()
	if w := r.Response; w.sending && w.Committed {
		w.SendErr = errUnfinishedSend
	}
	r.wakeSenders()
	return r.awaiting > 0 || r.lentToOther
}

// End follows the response's end, after which the handler's code is not called again.
func (r *Request) End(result error) {
	r.revokeHandles()
	if r.filtering != nil {
		r.removeFilter()
	}
	if r.WholeBody != nil || r.lentBytes != nil {
		r.endLoans(result)
	}
}

// MethodName allocates nothing for the common methods.
func (r *Request) MethodName() string {
	for _, common := range [...]string{http.MethodGet, http.MethodPost, http.MethodHead, http.MethodPut, http.MethodDelete} {
		if string(r.Method) == common {
			return common
		}
	}
	return string(r.Method)
}

// UnescapedPath returns the path, decoded.
func (r *Request) UnescapedPath() string {
	path, _ := url.PathUnescape(string(r.Path)) // a bad escape never reaches a handler
	return path
}

// Pattern returns that of the route which matched, or "".
func (r *Request) Pattern() string {
	if r.adapterPattern != "" || !r.Routed {
		return r.adapterPattern
	}
	return r.Match.Pattern
}

// RemoteAddr returns the client's address, which a trusted proxy may have named.
func (r *Request) RemoteAddr() net.Addr {
	if client := r.ForwardedClient(); client != nil {
		return client
	}
	return r.Transport.RemoteAddr()
}

// SetCancelOnDrain makes a graceful stop cancel the handler, at once if it has begun.
func (r *Request) SetCancelOnDrain() {
	r.BecomeStream()
	r.cancelOnDrain = true
	if r.Transport.IsDraining() {
		r.Cancel(cluster.ErrDraining)
	}
}

// SetCancelOnHalfClose makes the client's FIN cancel the handler, at once if it has come.
func (r *Request) SetCancelOnHalfClose() {
	r.CancelOnHalfClose = true
	if r.Transport.PeerFinished() {
		r.Cancel(AsError(ReplyHalfClosed))
	}
}

// Draining follows the start of a graceful stop.
func (r *Request) Draining() {
	if r.InHandler && r.cancelOnDrain {
		r.Cancel(cluster.ErrDraining)
	} else if r.Adapter != nil {
		r.Adapter.Draining()
	}
}

// Cancel cancels the handler's task.
func (r *Request) Cancel(cause error) { tasks.Cancel(r.Task, cause) }

// IsHead reports whether the method is HEAD.
func (r *Request) IsHead() bool { return string(r.Method) == http.MethodHead }

// RouteHandler is a server.HandlerFunc, which this package cannot name.
type RouteHandler any

// FindRoute routes the request by table, and returns the route's name.
func (r *Request) FindRoute(table *route.Table[RouteHandler]) *string {
	r.Routed, r.routedPath, r.Outcome = true, nil, table.Find(&r.Match, r.Method, r.Host, r.Path)
	return r.Match.Name
}

// SetPattern notes the pattern that an http.Handler's own router matched.
func (r *Request) SetPattern(pattern string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.adapterPattern = pattern
}

// LogContext is for the lines that are written once the middleware has returned or unwound.
func (r *Request) LogContext() context.Context {
	if r.LogScope == nil {
		return context.Background()
	}
	return context.WithoutCancel(r.LogScope)
}
