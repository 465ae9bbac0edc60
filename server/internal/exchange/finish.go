package exchange

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Finish completes the response with the handler's result, and records it. If it is not whole, the transport must make that visible to the client.
func (w *Response) Finish(result error) (whole bool) {
	status := w.Status
	if !w.headSent() && w.Request.Timeline.Open() {
		status = w.StatusFor(result)
	}
	whole = w.Request.endFilter(w.complete(result))
	w.Request.EndMeasuring(status)
	return whole
}

// complete acts on the handler's result, without awaiting. It reports whether the client gets a whole response.
func (w *Response) complete(err error) (whole bool) {
	if w.FinishedEarly {
		if _, crashed := errors.AsType[*scheduler.PanicError](err); crashed {
			_, _ = w.Request.Report(err) // the client has had its answer
		}
		return false
	}
	if w.accessLine != nil {
		return w.completeAndLog(err)
	}
	if w.EndEvents != nil {
		w.EndEvents()
	}
	if err == nil && w.Committed {
		err = w.PipeErr
	}
	if err == nil && !w.Committed {
		err = w.commitEmpty()
	}
	if err == nil && w.SendErr == nil && w.Trailer.err == nil && (w.Written >= w.Length || !w.HasBody()) {
		return true
	}
	return w.completeWithError(err)
}

func (w *Response) commitEmpty() (err error) {
	if w.Trailer.err != nil {
		return w.Trailer.err
	}
	if w.Length, err = w.declaredLength(); err != nil {
		return err
	}
	if w.HasBody() {
		if w.Length > 0 {
			return w.shortErr()
		}
		if len(w.Trailer.List) == 0 {
			w.Length = 0
		}
	}
	return w.Commit("", true)
}

func (w *Response) shortErr() error {
	return fmt.Errorf("server: the handler wrote %d of the %d bytes in its Content-Length", w.Written, w.Length)
}

func (w *Response) completeWithError(err error) (whole bool) {
	if err = cmp.Or(err, w.SendErr, w.Trailer.err); err == nil {
		err = w.shortErr()
	}
	if w.Committed && !w.HasBody() && errors.Is(err, http.ErrBodyNotAllowed) {
		return true
	}
	if errors.Is(err, http.ErrAbortHandler) {
		return false
	}
	r := w.Request
	answer, unexpected := r.Report(err)
	switch {
	case !w.Committed:
		return w.SendError(answer, err) == nil
	case w.EndEvents != nil && errors.Is(r.Task.Err(), cluster.ErrDraining):
		return !unexpected // clients drop an unfinished event, so the stream may end anywhere
	default:
		return w.SendErr == nil && (w.Written == w.Length || !w.HasBody())
	}
}

// SendError sends the response to an error.
func (w *Response) SendError(answer *ErrorReply, cause error) error {
	w.Trailer.reset()
	w.Header.keepForError()
	if w.WriterEncoding != "" {
		w.Header.Set("Content-Encoding", w.WriterEncoding)
	}
	w.Header.Set("X-Content-Type-Options", "nosniff")
	if answer.invitesRetry() && w.Header.Get("Retry-After") == "" {
		w.Header.Set("Retry-After", RetryAfter(cause))
	}
	status, contentType, body := w.errorResponse(answer, cause)
	w.UpgradeTo = nil
	w.Status, w.Length = status, int64(len(body))
	if err := w.Commit(contentType, true); err != nil || !w.HasBody() || len(body) == 0 {
		return err
	}
	w.Written = w.Length
	return w.Request.Transport.SendBody(body)
}

func (w *Response) errorResponse(answer *ErrorReply, cause error) (status int, contentType string, body []byte) {
	r := w.Request
	temporary := answer.invitesRetry() || answer == replyDraining
	if temporary && WantsEvents(r.MethodName(), r.Transport.Header("Accept")) {
		return http.StatusOK, EventStreamType, RetryLater(&w.Header, r.Transport.Header("Origin"), cause)
	}
	contentType, body = w.errorBody(answer, cause)
	return answer.Status, contentType, body
}

// errorBody falls back on plain text if the renderer panics.
func (w *Response) errorBody(answer *ErrorReply, cause error) (contentType string, body []byte) {
	contentType, body = PlainText, BytesOf(answer.Text()+"\n")
	if w.Render == nil {
		return contentType, body
	}
	r := w.Request
	defer func() {
		if v := recover(); v != nil {
			_, _ = r.Report(tasks.Crash(v)) // the first error is still the answer
		}
	}()
	return w.Render(r.current.Load(), ErrorReply{Status: answer.Status, Message: answer.Text(), Err: cause})
}
