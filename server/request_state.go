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
	response  *response
	service   *httpService
	loop      *scheduler.Loop
	task      *scheduler.Task
	match     route.Match[HandlerFunc]
	timeline  metrics.Timeline
	handles

	method, path, rawQuery, host []byte // path is escaped
	contentLength                int64
	requestState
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
	patient           bool         // its body has no minimum rate
	awaiting          int          // calls that may await, and have not returned
	std               *stdExchange // while an http.Handler runs
	timeout           *timeout     // the innermost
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
	if r.warned() {
		r.cancel(cluster.ErrDraining)
	}
}

func (r *request) setCancelOnHalfClose() {
	r.cancelOnHalfClose = true
	if r.transport.peerFinished() {
		r.cancel(errHalfClosed)
	}
}

// warned reports whether the request's connection has been told that its worker is draining.
func (r *request) warned() bool { return seam.Open(r.service.worker).Warned(r.transport.connection()) }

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
