package exchange

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/server/internal/session"
)

var errBodyOverBudget = fmt.Errorf("%w: a body needs more than seven eighths of it", budget.ErrExhausted)

// WholeBody awaits all of the body. If borrow is set, the bytes may return to a pool when the request ends.
func (h *Handle) WholeBody(borrow bool) ([]byte, error) {
	if !h.OnLoop() {
		return CallOnLoop(h, func() ([]byte, error) { return h.WholeBody(false) })
	}
	state, err := h.beginAwaiting()
	if err != nil {
		return nil, err
	}
	defer state.endAwaiting()
	borrow = borrow && state.caller() == state.Task // another task could outlive the loan
	data, err := state.awaitBody(borrow)
	if err == nil && !borrow {
		state.pooledBody, state.bodyOwned = nil, true // what BorrowBody began is the caller's now
	}
	return data, err
}

func (r *Request) awaitBody(pooled bool) ([]byte, error) {
	switch {
	case r.ContentLength == 0:
		return nil, nil
	case r.readingBody:
		return nil, errBodyBusy
	}
	for !r.BodyRead && max(r.SureLength(), int64(len(r.WholeBody))) <= int64(r.MaxBodyBytes) {
		if err := r.growBody(pooled); err != nil {
			return nil, err
		}
		data := r.WholeBody
		more, err := r.NextBodyBytes(r.caller(), cap(data)-len(data))
		r.WholeBody = append(data, more...)
		r.BodyRead = err == io.EOF || int64(len(r.WholeBody)) == r.SureLength() //nolint:errorlint // a cancellation's cause may wrap it
		if err != nil && !r.BodyRead {
			return nil, err
		}
	}
	if !r.BodyRead || len(r.WholeBody) > r.MaxBodyBytes {
		return nil, BodyTooLarge(int64(r.MaxBodyBytes), nil)
	}
	return slices.Clip(r.WholeBody), nil // or the rest of a pooled buffer would show
}

// growBody lets memory follow the bytes that came, not the length that was claimed.
func (r *Request) growBody(pooled bool) error {
	have := len(r.WholeBody)
	if have < cap(r.WholeBody) {
		return nil
	}
	final, next := int(r.SureLength()), max(2*have, budget.Piece(session.TrustedPrefix))
	if final < 0 {
		final, next = r.MaxBodyBytes+min(1, math.MaxInt-r.MaxBodyBytes), max(2*have, 1<<10) // a byte more shows the excess
	} else if final <= budget.Piece(session.ReadAhead) {
		next = final
	}
	next = min(next, final)
	if int64(next) > budget.Limit()/8*7 {
		return errBodyOverBudget
	}
	if session.IsLarge(have, int(r.SureLength())) {
		if err := r.Transport.AwaitPermit(r.caller(), final); err != nil {
			return err
		}
		if !r.InHandler {
			return errLate
		}
	}
	earlier, outgrown := r.WholeBody, r.pooledBody
	if pooled && next <= buffer.MostPooled && !budget.Tight() { // a pool rounds up, beyond what a permit allows
		r.pooledBody = buffer.Get(next)
		r.WholeBody = append(r.pooledBody.B, earlier...)
	} else {
		r.pooledBody, r.WholeBody = nil, append(make([]byte, 0, next), earlier...)
	}
	if outgrown != nil {
		outgrown.Put()
	}
	r.Transport.Hold(cap(r.WholeBody) - have)
	return nil
}

// endLoans takes back the bytes that the handler borrowed. One that failed may have left them with
// work that it stopped waiting for, and that must not come to see another client's.
func (r *Request) endLoans(result error) {
	if !r.lentToOther {
		r.EndSourceLoan()
	}
	switch {
	case r.bodyOwned || r.awaiting > 0:
	case r.Core.Debug():
		buffer.Poison(r.WholeBody)
	case r.pooledBody != nil && result == nil:
		r.pooledBody.Put()
	}
	r.pooledBody, r.WholeBody = nil, nil
}

// BodyTooLarge returns the error that is answered with 413. cause may be nil.
func BodyTooLarge(limit int64, cause error) error {
	message := fmt.Sprintf("the request's body is larger than %d bytes", limit)
	return AsError(&ErrorReply{Status: http.StatusRequestEntityTooLarge, Message: message, Err: cause})
}
