package server

import (
	"context"
	"net"
	"net/http"
	"net/url"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/route"
)

// request is the state behind a [Request]. An HTTP/1 session reuses it for each of its requests.
type request struct {
	transport transport
	owner     connOwner // nil unless the transport is one
	stream    stream    // likewise
	response  *response
	service   *service
	loop      *scheduler.Loop
	task      *scheduler.Task
	match     route.Match[routeHandler]
	timeline  metrics.Timeline
	handles
	bodyTimer bodyTimer

	method, path, rawQuery, host []byte // path is escaped
	contentLength                int64
	requestState
}

// setUp must precede any other call.
func (r *request) setUp(s *service, t transport, w *response, task *scheduler.Task) {
	r.service, r.loop, r.transport, r.response, r.task = s, s.worker.Loop().Loop, t, w, task
	w.request = r
}

// reset prepares the request and its response for the connection's next request.
func (r *request) reset() {
	w := r.response
	r.requestState, w.responseState = requestState{}, responseState{}
	w.header.reset()
	w.trailer.reset()
}

// requestState is the part that starts at zero for each request.
type requestState struct {
	// These need the lock of handles.
	outcome    route.Outcome
	routed     bool
	stdPattern string
	query      url.Values

	firstRoute        *string // the name of its route in the listener's own Mux, if there is one
	inHandler         bool
	cancelOnDrain     bool
	cancelOnHalfClose bool
	patient           bool     // its body has no minimum rate
	awaiting          int      // calls that may await, and have not returned
	std               adapter  // while an http.Handler runs
	timeout           *timeout // the innermost
	maxBodyBytes      int
	wholeBody         []byte        // as much as ReadBody has read
	pooledBody        *buffer.Bytes // holds wholeBody, if that is only borrowed
	bodyOwned         bool          // ReadBody has given wholeBody away
	bodyRead          bool
	readingBody       bool
	lentBytes         []byte // what the body's source last returned
	lentToOther       bool   // to a task that may outlive the handler
	bodyErr           error
	identified        context.Context // what AssignRequestID made
}

// begin precedes the handler, in its task. arrived is as much of the body as can be read without the loop.
func (r *request) begin(task *scheduler.Task, arrived []byte) {
	if r.current.Load() == nil {
		r.current.Store(r.newHandle())
	}
	r.task, r.inHandler, r.maxBodyBytes, r.response.status = task, true, r.service.cfg.MaxBodyBytes, http.StatusOK
	r.goroutine, r.arrived, r.arrivedTaken = seam.Open(r.loop).Goroutine(), arrived, 0
	r.bodyTimer.credit, r.bodyTimer.expired = r.service.cfg.BodyTimeout, false
	r.beginMeasuring()
}

// endHandler follows the handler's return. It reports whether another task is still in a call, or holds some of the input.
func (r *request) endHandler() (inUse bool) {
	if r.edited.Load() {
		r.makeEdits()
	}
	r.inHandler = false
	if w := r.response; w.sending && w.committed {
		w.sendErr = errUnfinishedSend
	}
	r.wakeSenders()
	return r.awaiting > 0 || r.lentToOther
}

// end follows the response's conclusion, after which the handler's code is not called again.
func (r *request) end(result error) {
	r.revokeHandles()
	if r.wholeBody != nil || r.lentBytes != nil {
		r.endLoans(result)
	}
}

func (r *request) methodName() string {
	for _, common := range [...]string{http.MethodGet, http.MethodPost, http.MethodHead, http.MethodPut, http.MethodDelete} {
		if string(r.method) == common {
			return common
		}
	}
	return string(r.method)
}

func (r *request) unescapedPath() string {
	path, _ := url.PathUnescape(string(r.path)) // a bad escape never reaches a handler
	return path
}

func (r *request) pattern() string {
	if r.stdPattern != "" || !r.routed {
		return r.stdPattern
	}
	return r.match.Pattern
}

func (r *request) remoteAddr() net.Addr {
	if client := r.forwardedClient(); client != nil {
		return client
	}
	return r.transport.remoteAddr()
}

func (r *request) setCancelOnDrain() {
	r.timeline.Stream()
	r.cancelOnDrain = true
	if r.transport.isDraining() {
		r.cancel(cluster.ErrDraining)
	}
}

func (r *request) setCancelOnHalfClose() {
	r.cancelOnHalfClose = true
	if r.transport.peerFinished() {
		r.cancel(asError(errHalfClosed))
	}
}

// draining follows the start of a graceful stop.
func (r *request) draining() {
	if r.inHandler && r.cancelOnDrain {
		r.cancel(cluster.ErrDraining)
	} else if r.std != nil {
		r.std.draining()
	}
}

func (r *request) cancel(cause error) { seam.Open(r.loop).Cancel(r.task, cause) }

func (r *request) isHead() bool { return string(r.method) == http.MethodHead }

// routeHandler is a server.HandlerFunc, which this package cannot name.
type routeHandler any

// findRoute routes the request by table, and returns the route's name.
func (r *request) findRoute(table *route.Table[routeHandler]) *string {
	r.routed, r.outcome = true, table.Find(&r.match, r.method, r.host, r.path)
	return r.match.Name
}

// setPattern notes the pattern that an http.Handler's own router matched.
func (r *request) setPattern(pattern string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stdPattern = pattern
}
