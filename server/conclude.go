package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/rota/rota/cluster"
)

// bodyFields describe the body that a handler meant to send, and would mislead on an error's.
var bodyFields = []string{
	"Content-Type", "Content-Length", "Content-Encoding", "Content-Disposition",
	"ETag", "Last-Modified", "Cache-Control", "Expires", "Location", "Trailer",
}

// conclude acts on the handler's result, without awaiting. It reports whether
// the client gets a whole response; if not, the transport must let it tell.
func (w *response) conclude(err error) (whole bool) {
	if w.accessLine != nil {
		return w.concludeAndLog(err)
	}
	if w.events != nil {
		w.events.end()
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
	case w.events != nil && errors.Is(r.task.Err(), cluster.ErrDraining):
		return !unexpected // clients drop an unfinished event, so the stream may end anywhere
	default:
		return w.sendErr == nil && (w.written == w.length || !w.hasBody())
	}
}

// refuse keeps the handler's other fields, such as Retry-After and those for CORS.
func (w *response) refuse(answer *StatusError, cause error) error {
	contentType, body := w.errorBody(answer, cause)
	w.trailer.reset()
	w.header.err = nil
	w.header.fields = slices.DeleteFunc(w.header.fields, func(f field) bool { return slices.ContainsFunc(bodyFields, f.is) })
	w.header.Set("X-Content-Type-Options", "nosniff")
	if (answer == errBusy || answer == errOverloaded) && w.header.Get("Retry-After") == "" {
		w.header.Set("Retry-After", "1")
	}
	w.successor = nil
	w.status, w.length = answer.Status, int64(len(body))
	if err := w.commit(contentType, true); err != nil || !w.hasBody() || len(body) == 0 {
		return err
	}
	w.written = w.length
	return w.request.transport.sendBody(body)
}
