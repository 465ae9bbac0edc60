package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"

	"github.com/rota/rota/internal/budget"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/scheduler"
)

// Body returns the body as a stream of any size. Its Read awaits, so only the
// handler's own code may call it. The client is slowed to the pace of the reads.
//
// An upload that is cut short gives [io.ErrUnexpectedEOF]. One that is too slow or
// malformed gives a [*StatusError]. Returning either from the handler sends the right status.
func (r *Request) Body() io.Reader { return r.openBody() }

// SharedBody is Body for code that reads on other goroutines, such as an HTTP
// client. Its Read blocks, so it must never be called on a loop. Once the
// handler has returned, Read fails with [http.ErrBodyReadAfterClose].
func (r *Request) SharedBody() io.Reader {
	return &sharedBody{body: r.openBody(), loop: r.task.Loop(), ctx: r.Context()}
}

// SetMaxBodyBytes replaces [Config.MaxBodyBytes] for this request.
func (r *Request) SetMaxBodyBytes(n int) { r.maxBodyBytes = n }

// ReadBody awaits the whole body. One that is larger than [Config.MaxBodyBytes]
// gives a [*StatusError] of 413; other errors are as for [Request.Body]. Further
// calls return the same bytes, or after an error go on from where it was met.
func (r *Request) ReadBody() ([]byte, error) {
	if r.response.mustBeInHandler(); r.contentLength == 0 {
		return nil, nil
	}
	for !r.bodyRead && max(r.contentLength, int64(len(r.wholeBody))) <= int64(r.maxBodyBytes) {
		if err := r.growBody(); err != nil {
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
	return r.wholeBody, nil
}

// growBody lets memory follow the bytes that came, not the length that was claimed.
func (r *Request) growBody() error {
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
	r.wholeBody = append(make([]byte, 0, next), r.wholeBody...)
	r.transport.hold(next - have)
	return nil
}

func (r *Request) bodyTooLarge() error {
	return Error(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is larger than %d bytes", r.maxBodyBytes))
}

// ReadJSON awaits the whole body, as ReadBody does, and decodes it into v. Bad
// JSON gives a [*StatusError] of 400 that says where it is wrong.
func (r *Request) ReadJSON(v any) error {
	data, err := r.ReadBody()
	if err != nil {
		return err
	}
	if err = json.Unmarshal(data, v); err == nil {
		return nil
	}
	if _, misuse := errors.AsType[*json.InvalidUnmarshalError](err); misuse {
		return err
	}
	// Other errors name Go types, which are not the client's business.
	problem := "a value is not valid"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		problem = fmt.Sprintf("%v at byte %d", syntax, syntax.Offset)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		problem = fmt.Sprintf("unexpected %s for field %q", mismatch.Value, mismatch.Field)
	}
	return fmt.Errorf("%w: %w", Error(http.StatusBadRequest, "bad JSON: "+problem), err)
}

func (r *Request) readBody(t *scheduler.Task, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	data, err := r.nextBodyBytes(t, len(p))
	return copy(p, data), err
}

func (r *Request) nextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	if r.readingBody {
		return nil, errors.New("server: the request's body is being read elsewhere")
	}
	r.readingBody = true
	data, err := r.transport.nextBodyBytes(t, limit)
	if r.readingBody = false; errors.Is(err, io.ErrUnexpectedEOF) {
		r.bodyErr = err
	}
	return data, err
}

// body outlives its pooled request, and then reads nobody else's.
type body struct {
	request *Request // nil once the handler has returned
	lentOut bool     // another task may hold some of the input
}

func (r *Request) openBody() *body {
	if r.body == nil {
		r.body = &body{request: r}
	}
	return r.body
}

// closeBody reports whether other code is still in a read, or holds its bytes.
func (r *Request) closeBody() (inUse bool) {
	if r.body == nil {
		return false
	}
	r.body.request = nil
	return r.readingBody || r.body.lentOut
}

func (b *body) Read(p []byte) (int, error) {
	if b.request == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	b.request.response.mustBeInHandler()
	return b.read(b.request.task, p)
}

func (b *body) read(t *scheduler.Task, p []byte) (int, error) {
	if b.request == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.request.readBody(t, p)
	if b.request == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return n, err
}

// sharedBody runs each read as a task on the loop, and waits for it.
type sharedBody struct {
	mu   sync.Mutex
	body *body
	loop *scheduler.Loop
	ctx  context.Context
}

func (b *sharedBody) Read(p []byte) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	done := make(chan struct{})
	read := func(t *scheduler.Task) (struct{}, error) {
		defer close(done)
		n, err = b.body.read(t, p)
		return struct{}{}, nil
	}
	if !seam.Open(b.loop).Deliver(seam.Func(func() { scheduler.Go(b.ctx, b.loop, read) })) {
		return 0, http.ErrBodyReadAfterClose
	}
	<-done
	return n, err
}
