package server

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

// StatusFor returns the status that the client gets if the handler now returns result. It is
// for middleware that logs, counts or traces; for a panic, pass any error of your own.
//
// A hijacked connection that was sent no status has 101. Two numbers stand for no answer:
// 499 if the connection or stream ended before the response began, or the handler gave up
// because its client half-closed; and 444 for [http.ErrAbortHandler].
func (w *Response) StatusFor(result error) int {
	h := w.handle()
	if !h.onLoop() {
		return ask(h, 0, func(r *request) int { return r.response.statusFor(result) })
	}
	r, err := h.live()
	if err != nil {
		return 0
	}
	return r.response.statusFor(result)
}

func (w *response) statusFor(result error) int {
	switch r := w.request; {
	case w.headSent():
		return w.status
	case r.hijacked():
		return http.StatusSwitchingProtocols
	case w.committed || r.transport.failure() != nil:
		return statusClientLeft
	case result == nil && w.canBeEmpty():
		return w.status
	case result == nil:
		return http.StatusInternalServerError
	case errors.Is(result, http.ErrAbortHandler):
		return statusAborted
	}
	answer, _ := w.request.classify(result)
	if answer == errHalfClosed || answer == errBusy && errors.Is(result, semaphore.ErrAbandoned) {
		return statusClientLeft // the refusal is sent, but hardly any client that half-closes stays for it
	}
	return answer.Status
}

func (w *response) headSent() bool { return w.committed && !w.headLost }

// canBeEmpty reports whether commitEmpty would accept the response.
func (w *response) canBeEmpty() bool {
	length, err := w.declaredLength()
	return cmp.Or(err, w.header.err, w.trailer.err) == nil && isFinalStatus(w.status) && (length <= 0 || !w.hasBody())
}

func (r *request) hijacked() bool { return r.owner != nil && r.owner.wasHandedOver() }
