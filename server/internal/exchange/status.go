package exchange

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/rota/rota/semaphore"
)

// These are nginx's numbers for requests that get no answer. Neither is ever sent.
const (
	statusAborted    = 444
	statusClientLeft = 499
)

// StatusFor returns the status that the client gets if the handler now returns result.
func (w *Response) StatusFor(result error) int {
	switch r := w.Request; {
	case w.headSent():
		return w.Status
	case r.hijacked():
		return http.StatusSwitchingProtocols
	case w.Committed || r.Transport.Failure() != nil:
		return statusClientLeft
	case result == nil && w.canBeEmpty():
		return w.Status
	case result == nil:
		return http.StatusInternalServerError
	case errors.Is(result, http.ErrAbortHandler):
		return statusAborted
	}
	answer, _ := w.Request.classify(result)
	if answer == ReplyHalfClosed || answer == ReplyBusy && errors.Is(result, semaphore.ErrAbandoned) {
		return statusClientLeft // the refusal is sent, but hardly any client that half-closes stays for it
	}
	return answer.Status
}

func (w *Response) headSent() bool { return w.Committed && !w.headLost }

// canBeEmpty reports whether commitEmpty would accept the response.
func (w *Response) canBeEmpty() bool {
	length, err := w.declaredLength()
	return cmp.Or(err, w.Header.err, w.Trailer.err) == nil && isFinalStatus(w.Status) && (length <= 0 || !w.HasBody())
}

func (r *Request) hijacked() bool { return r.Owner != nil && r.Owner.WasHandedOver() }
