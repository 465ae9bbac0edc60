package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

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
func (r *Request) closeBody(result error) (inUse bool) {
	if r.pooledBody != nil {
		r.returnBody(result)
	}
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
