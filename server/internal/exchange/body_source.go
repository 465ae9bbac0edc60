package exchange

import (
	"net/http"

	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// BodySource is a request's body as the source of a pipeline.
type BodySource Handle

// Next lends the next bytes until the following call.
func (b *BodySource) Next(t *scheduler.Task) ([]byte, error) {
	h := (*Handle)(b)
	if !h.IsCurrent() {
		return nil, http.ErrBodyReadAfterClose
	}
	if err := tasks.MayAwait(t); err != nil {
		return nil, err
	}
	r := h.state
	if t.Loop() != r.Loop {
		return nil, r.logMistake(errOtherLoop)
	}
	data, err := h.nextBodyBytes(session.ReadAhead)
	if err != nil {
		return nil, err
	}
	r.lentBytes, r.lentToOther = data, t != r.Task
	return data[:len(data):len(data)], nil
}

// Stop ends the last loan, and leaves the connection open.
func (b *BodySource) Stop(*scheduler.Task, error) {
	if h := (*Handle)(b); h.OnLoop() && h.state.current.Load() == h {
		h.state.EndSourceLoan()
	}
}

// EndSourceLoan must precede any other read of the body, which may give the buffer back to its pool.
func (r *Request) EndSourceLoan() {
	if r.Core.Debug() {
		buffer.Poison(r.lentBytes)
	}
	r.lentBytes, r.lentToOther = nil, false
}
