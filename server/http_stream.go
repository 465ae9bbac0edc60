package server

import (
	"cmp"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/scheduler"
)

// Source returns the body as the source of a pipeline, for any task on the
// handler's loop until the handler returns. Errors are as for [Request.Body].
// Stopping it leaves the connection open, so that a failure can be answered.
func (r *Request) Source() backpressure.Source[[]byte] { return (*bodySource)(r) }

// bodySource is a request's body as the source of a pipeline.
type bodySource handle

// Next lends the next bytes until the following call.
func (b *bodySource) Next(t *scheduler.Task) ([]byte, error) {
	h := (*handle)(b)
	if !h.isCurrent() {
		return nil, http.ErrBodyReadAfterClose
	}
	if err := seam.Open(t.Loop()).MayAwait(t); err != nil {
		return nil, err
	}
	r := h.state
	if t.Loop() != r.loop {
		return nil, r.logMistake(errOtherLoop)
	}
	data, err := h.nextBodyBytes(readAhead)
	if err != nil {
		return nil, err
	}
	r.lentBytes, r.lentToOther = data, t != r.task
	return data[:len(data):len(data)], nil
}

// Stop ends the last loan, and leaves the connection open.
func (b *bodySource) Stop(*scheduler.Task, error) {
	if h := (*handle)(b); h.onLoop() && h.state.current.Load() == h {
		h.state.endSourceLoan()
	}
}

// endSourceLoan must precede any other read of the body, which may give the buffer back to its pool.
func (r *request) endSourceLoan() {
	if seam.Open(r.loop).Debug() {
		buffer.Poison(r.lentBytes)
	}
	r.lentBytes, r.lentToOther = nil, false
}

// Sink returns the body as the sink of a pipeline. Send is [Response.Write], and the
// response ends not with End but when the handler returns. If End is given a cause once
// the response has begun, the client sees an incomplete response, whatever the handler returns.
func (w *Response) Sink() backpressure.Sink[[]byte] { return (*responseSink)(w) }

type responseSink Response

func (s *responseSink) Send(_ *scheduler.Task, p []byte) error {
	_, err := (*Response)(s).Write(p)
	return err
}

func (s *responseSink) End(t *scheduler.Task, cause error) error {
	h := (*handle)(s)
	if !h.onLoop() {
		return h.editLater(func() { _ = s.End(t, cause) }) // a mistake is logged
	}
	r, err := h.inHandler()
	if err == nil && r.response.committed {
		r.response.pipeErr = cmp.Or(r.response.pipeErr, cause)
	}
	return err
}
