package server

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
)

var errBodyOverBudget = fmt.Errorf("%w: a body needs more than seven eighths of it", budget.ErrExhausted)

// SetMaxBodyBytes replaces [Config.MaxBodyBytes] for this request.
func (r *Request) SetMaxBodyBytes(n int) { r.handle().edit(func(r *request) { r.maxBodyBytes = n }) }

// ReadBody awaits the whole body. One that is larger than [Config.MaxBodyBytes]
// gives a [*StatusError] of 413; other errors are as for [Request.Body]. Further
// calls return the same bytes, or after an error go on from where it was met.
func (r *Request) ReadBody() ([]byte, error) { return r.handle().wholeBody(false) }

// BorrowBody is ReadBody that makes no garbage. The bytes are borrowed until the handler returns.
func (r *Request) BorrowBody() ([]byte, error) { return r.handle().wholeBody(true) }

// wholeBody awaits all of the body. If borrow is set, the bytes may return to a pool when the request ends.
func (h *handle) wholeBody(borrow bool) ([]byte, error) {
	if !h.onLoop() {
		return callOnLoop(h, func() ([]byte, error) { return h.wholeBody(false) })
	}
	state, err := h.beginAwaiting()
	if err != nil {
		return nil, err
	}
	defer state.endAwaiting()
	borrow = borrow && state.caller() == state.task // another task could outlive the loan
	data, err := state.awaitBody(borrow)
	if err == nil && !borrow {
		state.pooledBody, state.bodyOwned = nil, true // what BorrowBody began is the caller's now
	}
	return data, err
}

func (r *request) awaitBody(pooled bool) ([]byte, error) {
	switch {
	case r.contentLength == 0:
		return nil, nil
	case r.readingBody:
		return nil, errBodyBusy
	}
	for !r.bodyRead && max(r.contentLength, int64(len(r.wholeBody))) <= int64(r.maxBodyBytes) {
		if err := r.growBody(pooled); err != nil {
			return nil, err
		}
		data := r.wholeBody
		more, err := r.nextBodyBytes(r.caller(), cap(data)-len(data))
		r.wholeBody = append(data, more...)
		r.bodyRead = err == io.EOF || int64(len(r.wholeBody)) == r.contentLength //nolint:errorlint // a cancellation's cause may wrap it
		if err != nil && !r.bodyRead {
			return nil, err
		}
	}
	if !r.bodyRead || len(r.wholeBody) > r.maxBodyBytes {
		return nil, r.bodyTooLarge()
	}
	return slices.Clip(r.wholeBody), nil // or the rest of a pooled buffer would show
}

// growBody lets memory follow the bytes that came, not the length that was claimed.
func (r *request) growBody(pooled bool) error {
	have := len(r.wholeBody)
	if have < cap(r.wholeBody) {
		return nil
	}
	final, next := int(r.contentLength), max(2*have, budget.Piece(earnest))
	if final < 0 {
		final, next = r.maxBodyBytes+min(1, math.MaxInt-r.maxBodyBytes), max(2*have, 1<<10) // a byte more shows the excess
	} else if final <= budget.Piece(readAhead) {
		next = final
	}
	next = min(next, final)
	if int64(next) > budget.Limit()/8*7 {
		return errBodyOverBudget
	}
	if isLarge(have, int(r.contentLength)) {
		if err := r.transport.awaitTurn(r.caller(), final); err != nil {
			return err
		}
		if !r.inHandler {
			return errLate
		}
	}
	earlier, outgrown := r.wholeBody, r.pooledBody
	if pooled && next <= buffer.MostPooled && !budget.Tight() { // a pool rounds up, beyond what a turn allows
		r.pooledBody = buffer.Get(next)
		r.wholeBody = append(r.pooledBody.B, earlier...)
	} else {
		r.pooledBody, r.wholeBody = nil, append(make([]byte, 0, next), earlier...)
	}
	if outgrown != nil {
		outgrown.Put()
	}
	r.transport.hold(cap(r.wholeBody) - have)
	return nil
}

// endLoans takes back the bytes that the handler borrowed. One that failed may have left them with
// work that it stopped waiting for, and that must not come to see another client's.
func (r *request) endLoans(result error) {
	if !r.lentToOther {
		r.endSourceLoan()
	}
	switch {
	case r.bodyOwned || r.awaiting > 0:
	case seam.Open(r.loop).Debug():
		buffer.Poison(r.wholeBody)
	case r.pooledBody != nil && result == nil:
		r.pooledBody.Put()
	}
	r.pooledBody, r.wholeBody = nil, nil
}

func (r *request) bodyTooLarge() error {
	message := fmt.Sprintf("the request's body is larger than %d bytes", r.maxBodyBytes)
	return asError(&errorReply{Status: http.StatusRequestEntityTooLarge, Message: message})
}
