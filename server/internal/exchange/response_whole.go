package exchange

import "github.com/rota/rota/internal/loop/budget"

// shortBody is the size up to which a body is copied behind its head, to be queued with it.
const shortBody = 512

// SendWhole sends the head and all of the body. It may await.
func (w *Response) SendWhole(status int, contentType string, body []byte) error {
	if len(body) <= shortBody && !w.Committed && w.Header.err == nil && isFinalStatus(status) {
		return w.sendShort(status, contentType, body)
	}
	if err := w.commitWhole(status, contentType, len(body)); err != nil || !w.HasBody() {
		return err
	}
	_, err := w.sendBody(body)
	return err
}

func (w *Response) sendShort(status int, contentType string, body []byte) error {
	w.Header.DropProvisional()
	w.Status, w.Length, w.Committed = status, int64(len(body)), true
	if !w.HasBody() {
		body = nil
	}
	if err := w.Request.Transport.SendShort(w, contentType, body); err != nil {
		w.SendErr, w.headLost = err, true
		return err
	}
	w.Written = int64(len(body))
	return nil
}

func (w *Response) commitWhole(status int, contentType string, length int) error {
	if w.Committed {
		return ErrCommitted
	}
	w.Status, w.Length = status, int64(length)
	return w.Commit(contentType, true)
}

// SendJSON is SendWhole for an encoded body, which is queued at once or refused.
func (w *Response) SendJSON(status int, body []byte) error {
	if len(body) <= budget.Allowance {
		return w.SendWhole(status, "application/json", body)
	}
	if !w.Committed && !w.Request.IsHead() {
		if err := w.admitEncoded(len(body)); err != nil {
			return err
		}
	}
	if err := w.commitWhole(status, "application/json", len(body)); err != nil || !w.HasBody() {
		return err
	}
	_, err := w.queue(body)
	return err
}
