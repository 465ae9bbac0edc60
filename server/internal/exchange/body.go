package exchange

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/scheduler"
)

var errBodyBusy = errors.New("server: the request's body is being read elsewhere")

// bodyReader is a request's body as an [io.Reader], for any goroutine.
type bodyReader struct {
	handle *Handle
	begun  atomic.Bool
	mu     sync.Mutex // for the goroutines that read it
}

func (b *bodyReader) Read(p []byte) (n int, err error) {
	h := b.handle
	switch {
	case !h.IsCurrent():
		// An HTTP client may go on reading after its reply has come. That is nobody's mistake.
		if !b.begun.Load() {
			_ = h.state.logMistake(errLate)
		}
		return 0, http.ErrBodyReadAfterClose
	case len(p) == 0:
		return 0, nil
	}
	b.begun.Store(true)
	if !h.OnLoop() {
		return b.readOffLoop(p)
	}
	data, err := h.nextBodyBytes(len(p))
	return copy(p, data), err
}

func (b *bodyReader) readOffLoop(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h, limit := b.handle, len(p)
	if n, err := h.readArrived(p); n > 0 || err != nil {
		return n, err
	}
	data, err := CallOnLoop(h, func() ([]byte, error) {
		data, err := h.nextBodyBytes(limit)
		return bytes.Clone(data), err
	})
	if errors.Is(err, errLate) || err != nil && !h.IsCurrent() {
		return 0, http.ErrBodyReadAfterClose
	}
	return copy(p, data), err
}

// readArrived reads what came with the head. That needs nothing of the loop, so it works even if the handler blocks.
func (h *Handle) readArrived(p []byte) (int, error) {
	state := h.state
	state.readers.Add(1)
	defer state.readers.Add(-1)
	state.mu.Lock()
	defer state.mu.Unlock()
	switch {
	case state.current.Load() != h:
		return 0, http.ErrBodyReadAfterClose
	case state.ContentLength == 0:
		return 0, io.EOF
	case state.arrived == nil:
		return 0, nil
	case int64(state.arrivedTaken) == state.ContentLength:
		return 0, io.EOF
	}
	n := copy(p, state.arrived[state.arrivedTaken:])
	state.arrivedTaken += n
	return n, nil
}

// skipArrived takes the body back from readArrived, and skips what that has read.
func (r *Request) skipArrived(t *scheduler.Task) {
	r.mu.Lock()
	taken := r.arrivedTaken
	r.arrived = nil
	r.mu.Unlock()
	if taken > 0 {
		_, _ = r.Transport.NextBodyBytes(t, taken) // they are there, in one piece
	}
}

func (h *Handle) nextBodyBytes(limit int) ([]byte, error) {
	state, err := h.beginAwaiting()
	if errors.Is(err, errLate) {
		return nil, http.ErrBodyReadAfterClose
	} else if err != nil {
		return nil, err
	}
	defer state.endAwaiting()
	if rest := state.WholeBody[state.replayed:]; len(rest) > 0 {
		piece := rest[:min(len(rest), limit)]
		state.replayed += len(piece)
		return bytes.Clone(piece), nil // a source's loan ends sooner than ReadBody's
	}
	return state.NextBodyBytes(state.caller(), limit)
}

// NextBodyBytes returns from 1 to limit bytes, which it lends until the next call.
func (r *Request) NextBodyBytes(t *scheduler.Task, limit int) ([]byte, error) {
	switch {
	case !r.InHandler:
		return nil, http.ErrBodyReadAfterClose
	case r.readingBody:
		return nil, errBodyBusy
	case r.arrived != nil:
		r.skipArrived(t)
	}
	r.EndSourceLoan()
	r.readingBody = true
	data, err := r.Transport.NextBodyBytes(t, limit)
	r.readingBody = false
	switch {
	case !r.InHandler:
		return nil, http.ErrBodyReadAfterClose
	case errors.Is(err, io.ErrUnexpectedEOF):
		r.bodyErr = err
	}
	return data, err
}

// Body returns the body as a stream.
func (h *Handle) Body() io.Reader { return &bodyReader{handle: h} }
