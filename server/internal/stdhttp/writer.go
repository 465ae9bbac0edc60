package stdhttp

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

	"github.com/rota/rota/server/internal/exchange"
)

const (
	// heldBack is how large a body can be, and still get a Content-Length unasked. It is net/http's figure.
	heldBack = 2048
	// sniffed is how much of a body decides its type.
	sniffed = 512
)

var errHandlerReturned = errors.New("server: the response was used after its handler returned")

// responseWriter is the [http.ResponseWriter], with the methods that [http.ResponseController] looks for.
// Goroutines may share it and outlive the handler, so its methods take a lock.
type responseWriter struct {
	call   *Call
	header http.Header

	mu      sync.Mutex   // held through a write, even one that blocks
	head    responseHead // the loop's to read once it is sealed
	trailer []exchange.Field
	written int64
	result  error

	isHead, mayHijack    bool
	sealed, hijacked     bool
	beganLate            bool // its status came after a Timeout had passed
	silent               bool // it returned without a status or a write
	returned, fullDuplex atomic.Bool
}

func (w *responseWriter) forHandler() http.ResponseWriter {
	if w.mayHijack {
		return hijacker{w}
	}
	return w
}

// Header gives each late caller its own copy of what was sent, as two writes to one map would end the process.
func (w *responseWriter) Header() http.Header {
	if w.returned.Load() {
		return (&exchange.Fields{List: w.head.fields}).HTTPHeader()
	}
	return w.header
}

func (w *responseWriter) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch x := w.call; {
	case w.head.status != 0 || w.unusable() != nil:
		_, file, line, _ := runtime.Caller(1)
		x.runner.loop.Logger().WarnContext(x.ctx, "superfluous call of WriteHeader", "caller", fmt.Sprint(file, ":", line))
	case status < 100 || status > 999:
		panic(fmt.Sprint("invalid WriteHeader code ", status))
	case status < 200 && status != http.StatusSwitchingProtocols:
		fields := exchange.Fields{List: sortedFields(nil, w.header)}
		x.inTask(func() {
			if err := x.r.Response.Inform(status, &fields); err != nil {
				x.Abandon(err)
			}
		})
	default:
		w.capture(status)
	}
}

func (w *responseWriter) capture(status int) {
	w.head.capture(status, w.header)
	w.beganLate = w.call.timeout.Passed()
}

func (w *responseWriter) unusable() error {
	switch {
	case w.hijacked:
		return http.ErrHijacked
	case w.returned.Load():
		return errHandlerReturned
	default:
		return nil
	}
}

func (w *responseWriter) begin() error {
	err := w.unusable()
	if err == nil && w.head.status == 0 {
		w.capture(http.StatusOK)
	}
	return err
}

func (w *responseWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	out := &w.call.out
	switch err := w.begin(); {
	case err != nil || len(p) == 0:
		return 0, err
	case !w.head.allowsBody():
		return 0, http.ErrBodyNotAllowed
	}
	// A refused write counts too, or a later one could complete a body with a hole in it.
	w.written += int64(len(p))
	if w.head.length != exchange.UnknownLength && w.written > w.head.length {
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

func (w *responseWriter) WriteString(s string) (int, error) { return w.Write(exchange.BytesOf(s)) }

func (w *responseWriter) seal(start []byte, whole bool) {
	w.sealed = true
	w.head.seal(start, whole, w.isHead)
}

// noteWrite makes a missed deadline final, as part of the body may be missing.
func (w *responseWriter) noteWrite(err error) error {
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		w.call.out.Fail(err)
		w.call.cancel(asCanceled(err))
	}
	return err
}

func (w *responseWriter) Flush() { _ = w.FlushError() } // http.Flusher has no result

func (w *responseWriter) FlushError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

func (w *responseWriter) flush() error {
	if err := w.begin(); err != nil {
		return err
	}
	if !w.sealed {
		w.seal(w.call.out.Peek(), false)
	}
	return w.noteWrite(w.call.out.Flush())
}

func (w *responseWriter) SetReadDeadline(deadline time.Time) error {
	if x := w.call; x.body != nil {
		x.body.in.SetDeadline(deadline)
		x.onLoop(func() { x.r.NoMinBodyRate = true })
	}
	return nil
}

// EnableFullDuplex only lifts the minimum rate, as a body can always be read during the response.
func (w *responseWriter) EnableFullDuplex() error {
	if x := w.call; x.body != nil && !w.fullDuplex.Swap(true) {
		x.onLoop(func() { x.r.NoMinBodyRate = true })
	}
	return nil
}

// CloseNotify is deprecated in net/http, but gin's streams depend on it.
func (w *responseWriter) CloseNotify() <-chan bool {
	gone, ctx := make(chan bool, 1), w.call.ctx
	context.AfterFunc(ctx, func() {
		if context.Cause(ctx) != context.Canceled { //nolint:errorlint // only the handler's return gives it bare
			gone <- true
		}
	})
	return gone
}

// finish waits for a write that another goroutine has begun, so that none is sent in part.
func (w *responseWriter) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	out := &w.call.out
	w.silent = w.head.status == 0
	if w.result == nil && w.begin() == nil {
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

// noDeadline stands in for the zero time, by which a handler asks for no limit.
const noDeadline = 100 * 365 * 24 * time.Hour

func (w *responseWriter) SetWriteDeadline(deadline time.Time) error {
	if deadline.IsZero() {
		deadline = time.Now().Add(noDeadline)
	}
	w.call.out.SetDeadline(deadline)
	return nil
}
