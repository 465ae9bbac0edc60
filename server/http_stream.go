package server

import (
	"cmp"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/scheduler"
)

// Source returns the body as the source of a pipeline, for any task on the
// handler's loop until the handler returns. Errors are as for [Request.Body].
// Stopping it leaves the connection open, so that a failure can be answered.
func (r *Request) Source() backpressure.Source[[]byte] { return (*bodySource)(r.openBody()) }

type bodySource body

func (b *bodySource) Next(t *scheduler.Task) ([]byte, error) {
	r := b.request
	if r == nil {
		return nil, http.ErrBodyReadAfterClose
	}
	b.lentOut = false
	data, err := r.nextBodyBytes(t, readAhead)
	if b.request == nil {
		return nil, http.ErrBodyReadAfterClose
	}
	b.lentOut = err == nil && t != r.task
	return data[:len(data):len(data)], err
}

func (b *bodySource) Stop(*scheduler.Task, error) { b.lentOut = false }

// Sink returns the body as the sink of a pipeline that the handler's own task
// runs. Send is [Response.Write], and the response ends not with End but when the
// handler returns. If End is given a cause once the response has begun, the
// client sees an incomplete response, whatever the handler returns.
func (w *Response) Sink() backpressure.Sink[[]byte] { return (*responseSink)(w) }

type responseSink Response

func (s *responseSink) Send(_ *scheduler.Task, p []byte) error {
	_, err := (*Response)(s).Write(p)
	return err
}

func (s *responseSink) End(_ *scheduler.Task, cause error) error {
	if (*Response)(s).mustBeInHandler(); s.committed {
		s.pipeErr = cmp.Or(s.pipeErr, cause)
	}
	return nil
}
