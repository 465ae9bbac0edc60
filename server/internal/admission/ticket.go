package admission

import (
	"errors"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// ErrShed is what a request fails with that is refused, or cancelled for its client's leaving during an overload.
var ErrShed = errors.New("the server is overloaded")

// Request is what admission asks of a request.
type Request interface {
	// Target returns what it is routed by. The path is escaped.
	Target() (method, host, path []byte)
	// Responding reports whether its response has begun.
	Responding() bool
}

type state uint8

const (
	unused state = iota
	waiting
	admitted
	refused
)

// Ticket is one request's way through admission. The zero value is ready, and so is one that has left.
type Ticket struct {
	node    list.Node[*Ticket] // in its class's line, or among its abandoned
	request Request
	task    *scheduler.Task
	class   *class
	route   *string // may be nil
	arrived time.Duration
	began   time.Duration
	state   state
	gaveUp  bool
}

// Admit awaits the moment for r's handler to begin in t, which is at once unless work is queueing. It fails with
// [ErrShed] or t's cancellation. route names r's pattern, and may be nil. [Ticket.Leave] must follow either way.
func (c *Controller) Admit(tk *Ticket, r Request, t *scheduler.Task, route *string) error {
	now := c.now()
	k := c.classes.find(r, route)
	if k.merged != nil {
		k = k.merged
	}
	if !k.listed {
		k.listed, c.active = true, append(c.active, k)
	}
	tk.request, tk.task, tk.class, tk.route, tk.arrived, tk.gaveUp = r, t, k, route, now, false
	if budget.TooManyWaiting() && !c.classes.neverShed(r) {
		tk.state = refused
		c.count(tk, metrics.ShedMemory)
		return ErrShed
	}
	k.window.arrived++
	if k.mustWait() && !c.classes.neverShed(r) {
		if err := tk.await(); err != nil {
			return err
		}
	} else {
		tk.begin(now)
	}
	if !k.quick || now < c.slowUntil {
		tasks.SetAccount(t, &k.account)
	}
	return nil
}

func (tk *Ticket) begin(now time.Duration) {
	tk.state, tk.began = admitted, now
	tk.class.changeInFlight(1, now)
	tk.class.window.begun++
}

func (tk *Ticket) await() error {
	k := tk.class
	if k.refusing() && k.waiting >= k.longestLine() {
		k.refuse(tk)
		return ErrShed
	}
	tk.state, tk.node.Value = waiting, tk
	k.line.PushBack(&tk.node)
	k.waiting++
	k.owner.lineFormed(k)
	for tk.state == waiting {
		if err := tasks.SuspendInQueue(tk.task); err != nil {
			return err
		}
	}
	if tk.state == refused {
		return ErrShed
	}
	return nil
}

// endWait takes tk out of its line.
func (tk *Ticket) endWait(outcome state) {
	k := tk.class
	k.line.Remove(&tk.node)
	k.waiting--
	k.linedAt = k.owner.loop.Now()
	if k.waiting == 0 {
		k.owner.lineEnded(k)
	}
	tk.state = outcome
	if outcome == admitted {
		tk.begin(k.linedAt)
	}
	tasks.Wake(tk.task)
}

// ClientFinished follows the client's FIN. One that comes with the request is a half-close, and means nothing. One that comes
// later is mostly a client giving up: the request loses its place at the door, and during an overload its handler is cancelled.
func (tk *Ticket) ClientFinished() {
	if !tk.noteGivingUp() {
		return
	}
	k := tk.class
	switch {
	case k.owner.classes.neverShed(tk.request):
	case tk.state == waiting:
		tk.endWait(refused)
		k.owner.count(tk, metrics.ShedAbandoned)
	default:
		tk.node.Value = tk
		k.abandoned.PushBack(&tk.node)
		k.cancelAbandoned()
	}
	k.owner.now() // the load may have ended, so that no arrival would
}

// noteGivingUp reports whether the client's leaving now is news, and counts as giving up.
func (tk *Ticket) noteGivingUp() bool {
	if tk.state != waiting && tk.state != admitted || tk.gaveUp || tk.request.Responding() {
		return false
	}
	k := tk.class
	patience := k.owner.loop.BlindFrom() - tk.arrived
	if patience < k.owner.gaveUp {
		return false
	}
	tk.gaveUp = true
	k.noteGivingUp(patience, tk.state == admitted && tk.began >= k.cutAt)
	return true
}

// Overloaded reports whether requests of this kind are being shed, so that one which was cancelled need not begin at all.
func (tk *Ticket) Overloaded() bool {
	return tk.state == admitted && tk.class.deserted() && !tk.class.owner.classes.neverShed(tk.request)
}

// Leave follows the handler's return, or its becoming a stream. It does nothing the second time.
func (tk *Ticket) Leave() {
	if tk.state == unused {
		return
	}
	k := tk.class
	if tasks.Cancelled(tk.task) != nil {
		tk.noteGivingUp() // a reset
	}
	switch tk.state {
	case waiting:
		tk.endWait(refused)
	case admitted:
		tasks.SetAccount(tk.task, nil)
		now := k.owner.loop.Now()
		k.abandoned.Remove(&tk.node)
		k.changeInFlight(-1, now)
		k.ended++
		if !tk.gaveUp {
			k.window.answer(now - tk.began)
		}
		if k.waiting > 0 {
			k.owner.releaseSoon()
		}
	default:
	}
	tk.state = unused
}
