package server

import (
	"io"

	"github.com/rota/rota/server/internal/exchange"
)

// Body returns the body as a stream of any size. The client is slowed to the pace of the reads. In
// a task its Read awaits, and on any other goroutine it blocks, so it can be given to net/http's
// client inside Offload. Once the handler has returned, Read fails with [http.ErrBodyReadAfterClose].
// It begins with any bytes that [Request.ReadBody] has read, as in middleware.
//
// An upload that is cut short gives [io.ErrUnexpectedEOF]. One that is too slow or
// malformed gives a [*StatusError]. Returning either from the handler sends the right status.
func (r *Request) Body() io.Reader { return r.handle().Body() }

// SharedBody is Body.
func (r *Request) SharedBody() io.Reader { return r.Body() }

// SetMaxBodyBytes replaces [Config.MaxBodyBytes] for this request.
func (r *Request) SetMaxBodyBytes(n int) {
	r.handle().Edit(func(r *exchange.Request) { r.MaxBodyBytes = n })
}

// ReadBody awaits the whole body. One that is larger than [Config.MaxBodyBytes]
// gives a [*StatusError] of 413; other errors are as for [Request.Body]. Further
// calls return the same bytes, or after an error go on from where it was met.
func (r *Request) ReadBody() ([]byte, error) { return r.handle().WholeBody(false) }

// BorrowBody is ReadBody that makes no garbage. The bytes are borrowed until the handler returns.
func (r *Request) BorrowBody() ([]byte, error) { return r.handle().WholeBody(true) }
