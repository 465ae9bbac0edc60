package exchange

import (
	"net/http"
	"time"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// ReplyBodyTimeout is the reply to a body that fell behind the minimum rate.
var ReplyBodyTimeout = &ErrorReply{Status: http.StatusRequestTimeout, Message: "the request's body came too slowly"}

// bodyTimer holds a body to the minimum rate, on every transport. Only time in which a reader waits counts.
type bodyTimer struct {
	credit  time.Duration   // how long the client may yet keep a reader waiting; bytes earn it back
	reader  *scheduler.Task // waiting for input; it need not be the handler's task, nor end with it
	expired bool
}

// ReadTimeout is that of a connection or of a stream. When it passes, its owner calls [Request.ExpireBody].
type ReadTimeout interface {
	// SetReadTimeout starts it, or with 0 stops it.
	SetReadTimeout(d time.Duration)
	ReadTimeLeft() time.Duration
}

// AwaitBodyBytes suspends t until WakeBodyReader, or until the client's credit is spent. It fails if t is cancelled.
func (r *Request) AwaitBodyBytes(t *scheduler.Task, timeout ReadTimeout) error {
	b := &r.bodyTimer
	if !r.NoMinBodyRate {
		timeout.SetReadTimeout(max(b.credit, 1))
	}
	b.reader = t
	r.Timeline.AwaitClient(1)
	err := tasks.Suspend(t)
	r.Timeline.AwaitClient(-1)
	b.reader = nil
	if !r.NoMinBodyRate {
		b.credit = timeout.ReadTimeLeft()
	}
	timeout.SetReadTimeout(0)
	return err
}

// AwaitsBody reports whether a task is in AwaitBodyBytes.
func (r *Request) AwaitsBody() bool { return r.bodyTimer.reader != nil }

// WakeBodyReader follows any event that a reader of the body may be waiting for.
func (r *Request) WakeBodyReader() {
	if r.AwaitsBody() {
		tasks.Wake(r.bodyTimer.reader)
	}
}

// ExpireBody follows the read timeout. With no reader waiting, that was left from before the request.
func (r *Request) ExpireBody() {
	r.bodyTimer.expired = r.AwaitsBody()
	r.WakeBodyReader()
}

// BodyTimedOut reports whether a read that has to wait must fail.
func (r *Request) BodyTimedOut() bool { return r.bodyTimer.expired && !r.NoMinBodyRate }

// CreditBodyBytes gives the client the time that n bytes of the body have earned.
func (r *Request) CreditBodyBytes(n int) {
	cfg, b := &r.Service.Cfg, &r.bodyTimer
	earned := time.Duration(n) * time.Second / time.Duration(cfg.MinBodyRate)
	b.credit += min(earned, cfg.BodyTimeout-b.credit)
}

// RestoreBodyCredit is CreditBodyBytes for a body that has no minimum rate, only a longest silence.
func (r *Request) RestoreBodyCredit() { r.bodyTimer.credit = r.Service.Cfg.BodyTimeout }
