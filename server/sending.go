package server

// A reply is queued whole where it can be, so that a handler which holds a lock does not await
// with it. The wait for the client comes after the handler has returned.

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/semaphore"
)

var errNoRoom = fmt.Errorf("%w: there is no room for a large reply", budget.ErrExhausted)

// backlogState is what a response that was queued whole owes, until its client has caught up.
type backlogState struct {
	ahead   bool // more than a piece was queued at once
	permits []*semaphore.Permit
	// expectedLarge is set while only earlier requests suggest that the reply will be large.
	expectedLarge bool
	noRoom        error // why JSON sent nothing
}

// mayQueue reports whether a copy of n bytes may be queued without a wait.
func (w *response) mayQueue(n int) bool {
	return n <= budget.Allowance || n <= seam.Open(w.request.service.worker.Loop()).Config().Watermarks.Max && budget.FitsCopy(n)
}

// checkBacklog is the hard limit for a sender that cannot await.
func (w *response) checkBacklog(more int) error {
	r := w.request
	if r.transport.backlog()+more > seam.Open(r.service.worker.Loop()).Config().Watermarks.Max {
		w.lost = cmp.Or(w.lost, backpressure.ErrOverflow)
		return w.noteSend(backpressure.ErrOverflow)
	}
	return nil
}

func (w *response) queue(p []byte) (sent int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := w.noteSend(w.request.transport.sendBody(p)); err != nil {
		return 0, err
	}
	w.written += int64(len(p))
	w.ahead = len(p) > writePiece
	return len(p), nil
}

// releaseAfterSending releases permit once the client has caught up, which is usually at once.
func (w *response) releaseAfterSending(permit *semaphore.Permit) {
	if w.ahead && !w.request.transport.hasRoom() {
		w.permits = append(w.permits, permit)
	} else {
		permit.Release()
	}
}

func (w *response) caughtUp() {
	for _, permit := range w.permits {
		permit.Release()
	}
	w.ahead, w.permits = false, nil
}

// finishSending follows the handler's return, and gives its result. If its task is still running, it awaits the client.
func (w *response) finishSending(result error, inTask bool) error {
	if w.ahead {
		w.awaitClient(inTask)
	}
	if w.expectedLarge && result == nil {
		w.request.noteReplySize(0)
	}
	if w.noRoom != nil && !w.committed {
		return cmp.Or(result, w.noRoom) // not an empty 200, if the handler ignored it
	}
	if result == nil {
		return w.lost
	}
	return result
}

func (w *response) awaitClient(inTask bool) {
	defer w.caughtUp()
	r := w.request
	if inTask && w.sendErr == nil && !w.concluded && r.transport.awaitRoom(r.task) != nil {
		w.sendErr = r.transport.failure() // after a mere cancellation, the output still leaves
	}
}

// admitEncoded decides on a reply that takes its memory already, so that a wait would save none.
func (w *response) admitEncoded(size int) error {
	r := w.request
	fits := r.transport.claimRoom(size)
	if size > writePiece || !fits {
		w.expectedLarge = false
		r.noteReplySize(size)
	}
	switch {
	case int64(size) > budget.Limit()/8*7:
		cause := fmt.Errorf("%w: a reply of %d bytes needs more than seven eighths of it", budget.ErrExhausted, size)
		w.noRoom = asError(&errorReply{Status: http.StatusServiceUnavailable, Err: cause})
	case fits:
		w.noRoom = nil
	default:
		w.noRoom = errNoRoom
	}
	return w.noRoom
}
