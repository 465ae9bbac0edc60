package exchange

// A reply is queued whole where it can be, so that a handler which holds a lock does not await
// with it. The wait for the client comes after the handler has returned.

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/semaphore"
)

var errNoRoom = fmt.Errorf("%w: there is no room for a large reply", budget.ErrExhausted)

// backlogState is what a response that was queued whole holds until its client has caught up.
type backlogState struct {
	ahead   bool // more than a piece was queued at once
	permits []*semaphore.Permit
	// expectedLarge is set while only earlier requests suggest that the reply will be large.
	expectedLarge bool
	noRoom        error // why JSON sent nothing
}

// MayQueue reports whether a copy of n bytes may be queued without a wait.
func (w *Response) MayQueue(n int) bool {
	return n <= budget.Allowance || n <= w.Request.Service.Cfg.Watermarks.Max && budget.FitsCopy(n)
}

// checkBacklog is the hard limit for a sender that cannot await.
func (w *Response) checkBacklog(more int) error {
	r := w.Request
	if r.Transport.Backlog()+more > r.Service.Cfg.Watermarks.Max {
		w.lost = cmp.Or(w.lost, backpressure.ErrOverflow)
		return w.NoteSend(backpressure.ErrOverflow)
	}
	return nil
}

func (w *Response) queue(p []byte) (sent int, err error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := w.NoteSend(w.Request.Transport.SendBody(p)); err != nil {
		return 0, err
	}
	w.Written += int64(len(p))
	w.ahead = len(p) > WritePiece
	return len(p), nil
}

// ReleaseAfterSending releases permit once the client has caught up, which is usually at once.
func (w *Response) ReleaseAfterSending(permit *semaphore.Permit) {
	if w.ahead && !w.Request.Transport.HasRoom() {
		w.permits = append(w.permits, permit)
	} else {
		permit.Release()
	}
}

func (w *Response) caughtUp() {
	for _, permit := range w.permits {
		permit.Release()
	}
	w.ahead, w.permits = false, nil
}

// FinishSending follows the handler's return, and gives its result. If its task is still running, it awaits the client.
func (w *Response) FinishSending(result error, inTask bool) error {
	if r := w.Request; r.filtering != nil && inTask {
		r.filtering.filter.CatchUp(r.Task)
	}
	if w.ahead {
		w.awaitClient(inTask)
	}
	if w.expectedLarge && result == nil {
		w.Request.noteReplySize(0)
	}
	if w.noRoom != nil && !w.Committed {
		return cmp.Or(result, w.noRoom) // not an empty 200, if the handler ignored it
	}
	if result == nil {
		return w.lost
	}
	return result
}

func (w *Response) awaitClient(inTask bool) {
	defer w.caughtUp()
	r := w.Request
	if inTask && w.SendErr == nil && !w.FinishedEarly && r.Transport.AwaitRoom(r.Task) != nil {
		w.SendErr = r.Transport.Failure() // after a mere cancellation, the output still leaves
	}
}

// admitEncoded decides on a reply that takes its memory already, so that a wait would save none.
func (w *Response) admitEncoded(size int) error {
	r := w.Request
	fits := r.Transport.ClaimRoom(size)
	if size > WritePiece || !fits {
		w.expectedLarge = false
		r.noteReplySize(size)
	}
	switch {
	case int64(size) > budget.Limit()/8*7:
		cause := fmt.Errorf("%w: a reply of %d bytes needs more than seven eighths of it", budget.ErrExhausted, size)
		w.noRoom = AsError(&ErrorReply{Status: http.StatusServiceUnavailable, Err: cause})
	case fits:
		w.noRoom = nil
	default:
		w.noRoom = errNoRoom
	}
	return w.noRoom
}
