package gnetcompat

// Any goroutine may move a deadline; only the loop has its timer. The timer looks
// for itself at what is due, so putting a deadline off is one store.
//
// The peer is not blamed for the loop's delay: a deadline counts only if it is
// still past after the loop has polled again.

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// pausedRecheck is how often a passed read deadline looks whether reading has resumed.
const pausedRecheck = 100 * time.Millisecond

type deadline struct {
	at          atomic.Pointer[time.Time] // nil for none
	checkQueued atomic.Bool
	timer       *scheduler.Timer
	retried     *time.Time // the value of at that has had its grace
}

func (c *conn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.setDeadline(&c.readDeadline, t, (*conn).checkRead)
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.setDeadline(&c.writeDeadline, t, (*conn).checkWrite)
}

func (c *conn) setDeadline(d *deadline, t time.Time, check func(*conn)) error {
	if c.finished.Load() {
		return net.ErrClosed
	}
	if t.IsZero() {
		d.at.Store(nil)
		return nil
	}
	// The clock is read after the swap: if old is still ahead then, its timer is sure to see t.
	old := d.at.Swap(&t)
	if old != nil && !t.Before(*old) && time.Now().Before(*old) || d.checkQueued.Swap(true) {
		return nil
	}
	return c.loop.deliver(c.call(func() {
		d.checkQueued.Store(false)
		check(c)
	}))
}

func (c *conn) checkRead() {
	switch d := &c.readDeadline; {
	case c.over():
	case d.passed() && (c.full() || c.yielding): // what the peer sent is being held back
		d.retried = nil
		d.wakeAfter(c.loop, pausedRecheck, c.checkRead)
	case d.expired(c.loop, c.checkRead):
		c.start(func() {
			c.close(reactor.ErrReadTimeout)
			session.Sockets.Dismiss(c.raw)
		})
	}
}

// checkWrite goes on after OnClose, while output is being sent.
func (c *conn) checkWrite() {
	if !c.gone && c.writeDeadline.expired(c.loop, c.checkWrite) && c.raw.Buffered() > 0 {
		c.socket.Abort(reactor.ErrWriteTimeout)
	}
}

func (d *deadline) passed() bool {
	at := d.at.Load()
	return at != nil && !time.Now().Before(*at)
}

// expired reports whether d and its grace have passed. If they are yet to, it has check called then.
func (d *deadline) expired(l *eventLoop, check func()) bool {
	d.stop()
	now, at := time.Now(), d.at.Load() // the clock first: see setDeadline
	if at == nil {
		return false
	}
	left := at.Sub(now)
	if left <= 0 {
		left, d.retried = tasks.Core(l.rota.Loop).StallGrace(d.retried == at), at
	}
	if left > 0 {
		d.wakeAfter(l, left, check)
	}
	return left <= 0
}

func (d *deadline) wakeAfter(l *eventLoop, delay time.Duration, check func()) {
	d.stop()
	d.timer = l.rota.SetTimeout(delay, check)
}

func (d *deadline) stop() {
	if d.timer != nil {
		d.timer.Stop()
		d.timer = nil
	}
}
