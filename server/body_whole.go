package server

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/budget"
	"github.com/rota/rota/internal/buffer"
)

// SetMaxBodyBytes replaces [Config.MaxBodyBytes] for this request.
func (r *Request) SetMaxBodyBytes(n int) { r.maxBodyBytes = n }

// ReadBody awaits the whole body. One that is larger than [Config.MaxBodyBytes]
// gives a [*StatusError] of 413; other errors are as for [Request.Body]. Further
// calls return the same bytes, or after an error go on from where it was met.
func (r *Request) ReadBody() ([]byte, error) {
	data, err := r.awaitBody(false)
	if err == nil {
		r.pooledBody = nil // what BorrowBody began is the caller's now
	}
	return data, err
}

// BorrowBody is ReadBody that makes no garbage. The bytes are borrowed until the handler returns.
func (r *Request) BorrowBody() ([]byte, error) { return r.awaitBody(true) }

func (r *Request) awaitBody(pooled bool) ([]byte, error) {
	if r.response.mustBeInHandler(); r.contentLength == 0 {
		return nil, nil
	}
	for !r.bodyRead && max(r.contentLength, int64(len(r.wholeBody))) <= int64(r.maxBodyBytes) {
		if err := r.growBody(pooled); err != nil {
			return nil, err
		}
		data := r.wholeBody
		n, err := r.readBody(r.task, data[len(data):cap(data)])
		r.wholeBody = data[:len(data)+n]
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
func (r *Request) growBody(pooled bool) error {
	have := len(r.wholeBody)
	if have < cap(r.wholeBody) {
		return nil
	}
	final, next := int(r.contentLength), max(2*have, earnest)
	if final < 0 {
		final, next = r.maxBodyBytes+min(1, math.MaxInt-r.maxBodyBytes), max(2*have, 1<<10) // a byte more shows the excess
	} else if final <= budget.Piece(readAhead) {
		next = final
	}
	if next = min(next, final); isLarge(have, int(r.contentLength)) {
		if err := r.transport.awaitTurn(r.task, final); err != nil {
			return err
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

// returnBody follows the handler. One that failed may have left the bytes in its error, or with
// work that it stopped waiting for, and those must not come to see another client's.
func (r *Request) returnBody(result error) {
	if result == nil {
		r.pooledBody.Put()
	}
	r.pooledBody, r.wholeBody = nil, nil
}

func (r *Request) bodyTooLarge() error {
	return Error(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is larger than %d bytes", r.maxBodyBytes))
}
