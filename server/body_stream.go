package server

import (
	"cmp"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// Source returns the body as the source of a pipeline, for any task on the
// handler's loop until the handler returns. Errors are as for [Request.Body].
// Stopping it leaves the connection open, so that a failure can be answered.
func (r *Request) Source() backpressure.Source[[]byte] { return (*exchange.BodySource)(r) }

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
	h := (*exchange.Handle)(s)
	if !h.OnLoop() {
		return h.EditLater(func() { _ = s.End(t, cause) }) // a mistake is logged
	}
	r, err := h.InHandler()
	if err == nil && r.Response.Committed {
		r.Response.PipeErr = cmp.Or(r.Response.PipeErr, cause)
	}
	return err
}
