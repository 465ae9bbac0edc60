package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// heldBack is how large a body can be, and still get a Content-Length unasked. It is net/http's figure.
	heldBack = 2048
	// sniffed is how much of a body decides its type.
	sniffed = 512
)

var errHandlerReturned = errors.New("server: the response was used after its handler returned")

// stdWriter is the [http.ResponseWriter], with the methods that [http.ResponseController] looks for.
// Goroutines may share it and outlive the handler, so its methods take turns.
type stdWriter struct {
	exchange *stdExchange
	header   http.Header

	mu      sync.Mutex // held through a write, even one that blocks
	head    stdHead    // the loop's to read once it is sealed
	trailer []field
	written int64
	result  error

	isHead, mayHijack    bool
	sealed, hijacked     bool
	beganLate            bool // its status came after a Timeout had passed
	silent               bool // it returned without a status or a write
	returned, fullDuplex atomic.Bool
}

func (w *stdWriter) forHandler() http.ResponseWriter {
	if w.mayHijack {
		return hijacker{w}
	}
	return w
}

// Header gives each late caller its own copy of what was sent, as two writes to one map would end the process.
func (w *stdWriter) Header() http.Header {
	if w.returned.Load() {
		return (&fieldList{fields: w.head.fields}).std()
	}
	return w.header
}

func (w *stdWriter) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch x := w.exchange; {
	case w.head.status != 0 || w.unusable() != nil:
		_, file, line, _ := runtime.Caller(1)
		x.runners.loop.Logger().WarnContext(x.ctx, "superfluous call of WriteHeader", "caller", fmt.Sprint(file, ":", line))
	case status < 100 || status > 999:
		panic(fmt.Sprint("invalid WriteHeader code ", status))
	case status < 200 && status != http.StatusSwitchingProtocols:
		fields := fieldList{fields: stdFields(nil, w.header)}
		x.call(func() {
			if err := x.r.response.inform(status, &fields); err != nil {
				x.abandon(err)
			}
		})
	default:
		w.capture(status)
	}
}

func (w *stdWriter) capture(status int) {
	w.head.capture(status, w.header)
	w.beganLate = w.exchange.timeout.passed()
}

func (w *stdWriter) unusable() error {
	switch {
	case w.hijacked:
		return http.ErrHijacked
	case w.returned.Load():
		return errHandlerReturned
	default:
		return nil
	}
}

func (w *stdWriter) begin() error {
	err := w.unusable()
	if err == nil && w.head.status == 0 {
		w.capture(http.StatusOK)
	}
	return err
}

func (w *stdWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	out := &w.exchange.out
	switch err := w.begin(); {
	case err != nil || len(p) == 0:
		return 0, err
	case !w.head.allowsBody():
		return 0, http.ErrBodyNotAllowed
	}
	// A refused write counts too, or a later one could complete a body with a hole in it.
	if w.written += int64(len(p)); w.head.length != unknownLength && w.written > w.head.length {
		return 0, http.ErrContentLength
	}
	if !w.sealed && w.written > heldBack {
		w.seal(slices.Concat(out.Peek(), p[:min(len(p), sniffed)]), false)
	}
	if w.sealed && w.isHead { // its head waits for a flush, as on HTTP/2 that ends the stream
		return len(p), nil
	}
	n, err := out.Write(p)
	return n, w.noteWrite(err)
}

func (w *stdWriter) WriteString(s string) (int, error) { return w.Write(bytesOf(s)) }

func (w *stdWriter) seal(start []byte, whole bool) {
	w.sealed = true
	w.head.seal(start, whole, w.isHead)
}

// noteWrite makes a missed deadline final, as part of the body may be missing.
func (w *stdWriter) noteWrite(err error) error {
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		w.exchange.out.Fail(err)
		w.exchange.cancel(err)
	}
	return err
}

func (w *stdWriter) Flush() { _ = w.FlushError() } // http.Flusher has no result

func (w *stdWriter) FlushError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

func (w *stdWriter) flush() error {
	if err := w.begin(); err != nil {
		return err
	}
	if !w.sealed {
		w.seal(w.exchange.out.Peek(), false)
	}
	return w.noteWrite(w.exchange.out.Flush())
}

func (w *stdWriter) SetReadDeadline(deadline time.Time) error {
	if x := w.exchange; x.body != nil {
		x.body.in.SetDeadline(deadline)
		x.onLoop(func() { x.r.patient = true })
	}
	return nil
}

// EnableFullDuplex only lifts the minimum rate, as a body can always be read during the response.
func (w *stdWriter) EnableFullDuplex() error {
	if x := w.exchange; x.body != nil && !w.fullDuplex.Swap(true) {
		x.onLoop(func() { x.r.patient = true })
	}
	return nil
}

// CloseNotify is deprecated in net/http, but gin's streams depend on it.
func (w *stdWriter) CloseNotify() <-chan bool {
	gone, ctx := make(chan bool, 1), w.exchange.ctx
	context.AfterFunc(ctx, func() {
		if context.Cause(ctx) != context.Canceled { //nolint:errorlint // only the handler's return gives it bare
			gone <- true
		}
	})
	return gone
}

// finish waits for a write that another goroutine has begun, so that none is sent in part.
func (w *stdWriter) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	out := &w.exchange.out
	if w.silent = w.head.status == 0; w.result == nil && w.begin() == nil {
		if !w.sealed {
			w.seal(out.Peek(), true)
		}
		w.trailer = w.head.trailers(w.header)
		if errors.Is(out.Err(), os.ErrDeadlineExceeded) {
			w.result = http.ErrAbortHandler
		}
	}
	w.returned.Store(true)
}
