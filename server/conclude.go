package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
)

// conclude acts on the handler's result, without awaiting. It reports whether
// the client gets a whole response; if not, the transport must let it tell.
func (w *response) conclude(err error) (whole bool) {
	if w.concluded {
		if _, crashed := errors.AsType[*scheduler.PanicError](err); crashed {
			_, _ = w.request.report(err) // the client has had its answer
		}
		return false
	}
	if w.accessLine != nil {
		return w.concludeAndLog(err)
	}
	if w.endEvents != nil {
		w.endEvents()
	}
	if err == nil && w.committed {
		err = w.pipeErr
	}
	if err == nil && !w.committed {
		err = w.commitEmpty()
	}
	if err == nil && w.sendErr == nil && w.trailer.err == nil && (w.written >= w.length || !w.hasBody()) {
		return true
	}
	return w.concludeBadly(err)
}

func (w *response) commitEmpty() (err error) {
	if w.trailer.err != nil {
		return w.trailer.err
	}
	if w.length, err = w.declaredLength(); err != nil {
		return err
	}
	if w.hasBody() {
		if w.length > 0 {
			return w.shortErr()
		}
		if len(w.trailer.fields) == 0 {
			w.length = 0
		}
	}
	return w.commit("", true)
}

func (w *response) shortErr() error {
	return fmt.Errorf("server: the handler wrote %d of the %d bytes in its Content-Length", w.written, w.length)
}

func (w *response) concludeBadly(err error) (whole bool) {
	if err = cmp.Or(err, w.sendErr, w.trailer.err); err == nil {
		err = w.shortErr()
	}
	if w.committed && !w.hasBody() && errors.Is(err, http.ErrBodyNotAllowed) {
		return true
	}
	if errors.Is(err, http.ErrAbortHandler) {
		return false
	}
	r := w.request
	answer, unexpected := r.report(err)
	switch {
	case !w.committed:
		return w.refuse(answer, err) == nil
	case w.endEvents != nil && errors.Is(r.task.Err(), cluster.ErrDraining):
		return !unexpected // clients drop an unfinished event, so the stream may end anywhere
	default:
		return w.sendErr == nil && (w.written == w.length || !w.hasBody())
	}
}

// refuse sends the response to an error.
func (w *response) refuse(answer *errorReply, cause error) error {
	w.trailer.reset()
	w.header.keepForError()
	w.header.Set("X-Content-Type-Options", "nosniff")
	if (answer == errBusy || answer == errOverloaded) && w.header.Get("Retry-After") == "" {
		w.header.Set("Retry-After", "1")
	}
	status, contentType, body := w.refusal(answer, cause)
	w.successor = nil
	w.status, w.length = status, int64(len(body))
	if err := w.commit(contentType, true); err != nil || !w.hasBody() || len(body) == 0 {
		return err
	}
	w.written = w.length
	return w.request.transport.sendBody(body)
}

func (w *response) refusal(answer *errorReply, cause error) (status int, contentType string, body []byte) {
	r := w.request
	temporary := answer == errBusy || answer == errOverloaded || answer == errDraining
	if temporary && wantsEvents(r.methodName(), r.transport.header("Accept")) {
		return http.StatusOK, eventStreamType, retryLater(&w.header, r.transport.header("Origin"))
	}
	contentType, body = w.errorBody(answer, cause)
	return answer.Status, contentType, body
}
