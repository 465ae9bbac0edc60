package server

import (
	"net/http"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

// errBodyTimeout is the reply to a body that fell behind the minimum rate.
var errBodyTimeout = &errorReply{Status: http.StatusRequestTimeout, Message: "the request's body came too slowly"}

// bodyTimer holds a body to the minimum rate, on every transport. Only time in which a reader waits counts.
type bodyTimer struct {
	credit  time.Duration   // how long the client may yet keep a reader waiting; bytes earn it back
	reader  *scheduler.Task // waiting for input; it need not be the handler's task, nor end with it
	expired bool
}

// readTimeout is that of a connection or of a stream. When it passes, its owner calls [request.expireBody].
type readTimeout interface {
	// setReadTimeout starts it, or with 0 stops it.
	setReadTimeout(d time.Duration)
	readTimeLeft() time.Duration
}

// awaitBodyBytes suspends t until wakeBodyReader, or until the client's credit is spent. It fails if t is cancelled.
func (r *request) awaitBodyBytes(t *scheduler.Task, timeout readTimeout) error {
	b := &r.bodyTimer
	if !r.patient {
		timeout.setReadTimeout(max(b.credit, 1))
	}
	b.reader = t
	r.timeline.AwaitClient(1)
	err := seam.Open(r.loop).Suspend(t)
	r.timeline.AwaitClient(-1)
	b.reader = nil
	if !r.patient {
		b.credit = timeout.readTimeLeft()
	}
	timeout.setReadTimeout(0)
	return err
}

// awaitsBody reports whether a task is in awaitBodyBytes.
func (r *request) awaitsBody() bool { return r.bodyTimer.reader != nil }

// wakeBodyReader follows any event that a reader of the body may be waiting for.
func (r *request) wakeBodyReader() {
	if r.awaitsBody() {
		seam.Open(r.loop).Wake(r.bodyTimer.reader)
	}
}

// expireBody follows the read timeout. With no reader waiting, that was left from before the request.
func (r *request) expireBody() {
	r.bodyTimer.expired = r.awaitsBody()
	r.wakeBodyReader()
}

// bodyTimedOut reports whether a read that has to wait must fail.
func (r *request) bodyTimedOut() bool { return r.bodyTimer.expired && !r.patient }

// creditBodyBytes gives the client the time that n bytes of the body have earned.
func (r *request) creditBodyBytes(n int) {
	cfg, b := &r.service.cfg, &r.bodyTimer
	earned := time.Duration(n) * time.Second / time.Duration(cfg.MinBodyRate)
	b.credit += min(earned, cfg.BodyTimeout-b.credit)
}
