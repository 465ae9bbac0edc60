package reactor

// One timer serves all of a connection's deadlines. It is moved only to fire
// earlier, and looks for itself at what is due, so that pushing a deadline back
// is a store to a field.
//
// The peer is never blamed for the loop's delay: when a deadline has passed,
// the I/O is first tried again, and the deadline counts only if it is still
// past after a grace period, which is longer if the loop has just stalled.

import (
	"math"
	"time"

	"github.com/rota/rota/internal/loopio/hooks"
)

const (
	// progressChecks is how often in a write timeout the kernel is asked. A slow
	// reader can take megabytes from it before the socket is writable again.
	progressChecks = 4
	// briefLinger is for a peer that is not expected to answer our FIN.
	briefLinger = 100 * time.Millisecond
)

// SetReadTimeout sets the read deadline to d from now, or clears it if d is not
// positive. Time during which the connection is not reading does not count.
// Arriving bytes do not move the deadline: for an idle timeout, call it again in
// OnData. It is O(1) and allocates nothing. See [TimeoutHandler] for what follows.
func (c *Conn) SetReadTimeout(d time.Duration) {
	if !c.onLoop() {
		c.forward(func() { c.SetReadTimeout(d) })
		return
	}
	if c.closing() {
		return
	}
	c.flags &^= readRetried
	c.readDue = max(d, 0)
	if c.in == inputReading {
		c.shiftReadDue()
	}
}

// setReadTimeoutFrom is SetReadTimeout with a reading of the clock that the caller has already.
func (c *Conn) setReadTimeoutFrom(now, d time.Duration) {
	const ages = math.MaxInt64 / 4 // leaves room for sums
	if due := now + d; c.in == inputReading && d > 0 && d < ages {
		c.flags &^= readRetried
		c.readDue = due
		c.wakeBy(due)
	} else {
		c.SetReadTimeout(d)
	}
}

// shiftReadDue turns the time left into a deadline when reading starts, and back when it stops.
func (c *Conn) shiftReadDue() {
	switch {
	case c.readDue == 0:
	case c.in == inputReading:
		c.readDue = c.core().After(c.readDue)
		c.wakeBy(c.readDue)
	default:
		c.readDue = max(c.readDue-c.core().Clock(), 1)
		c.flags &^= readRetried
	}
}

func (c *Conn) wakeBy(due time.Duration) {
	c.core().ArmBy(&c.timer, due, (*connTimer)(c))
}

type connTimer Conn

func (t *connTimer) Run() {
	c := (*Conn)(t)
	now := c.core().Clock()
	if c.cold != nil && c.cold.checkDue != 0 {
		c.checkProgress(now)
	}
	if c.readDue != 0 && c.in == inputReading {
		c.checkRead(now)
	}
}

func (c *Conn) checkRead(now time.Duration) {
	if now >= c.readDue {
		c.readDue = now + c.retryWithGrace(c.is(readRetried))
		c.flags |= readRetried
	}
	if now < c.readDue {
		c.wakeBy(c.readDue)
		return
	}
	c.SetReadTimeout(0)
	if h, ok := c.handler.(TimeoutHandler); ok {
		c.guarded(func() { h.OnTimeout(c) })
		return
	}
	c.ensureCold().cause = ErrReadTimeout
	c.Close()
}

// retryWithGrace is for a deadline that has passed. It returns how much longer the peer has.
func (c *Conn) retryWithGrace(retried bool) time.Duration {
	grace := c.core().StallGrace(retried)
	if grace > 0 {
		c.stream.Retry()
	}
	return grace
}

// watchProgress starts the write timeout, unless it is running and nothing has moved.
func (c *Conn) watchProgress(moved bool) {
	cold := c.ensureCold()
	if moved || cold.moved || cold.checkDue == 0 {
		cold.moved = false
		c.noteProgress()
	}
	if cold.checkDue == 0 {
		cold.unsent = c.stream.Unsent()
		c.checkAfter(c.Loop().cfg.WriteTimeout / progressChecks)
	}
}

func (c *Conn) noteProgress() {
	c.cold.progressAt = c.core().Clock()
	c.cold.writeRetried = false
}

func (c *Conn) checkAfter(d time.Duration) {
	c.cold.checkDue = c.core().After(max(d, 1))
	c.wakeBy(c.cold.checkDue)
}

func (c *Conn) linger() {
	c.ensureCold().unsent = -1 // not asked yet: most peers close before it matters
	if c.cold.idle {
		c.checkAfter(briefLinger)
	} else {
		c.checkAfter(c.Loop().cfg.LingerTimeout)
	}
}

func (c *Conn) checkProgress(now time.Duration) {
	cold, timeout := c.cold, c.Loop().cfg.WriteTimeout
	lingering := c.lingering()
	if now < cold.checkDue {
		c.wakeBy(cold.checkDue)
		return
	}
	if !lingering && !c.is(sending) {
		cold.checkDue = 0
		return
	}
	if unsent := c.stream.Unsent(); unsent != cold.unsent {
		cold.unsent = unsent
		c.noteProgress()
	}
	if lingering && cold.unsent == 0 {
		c.finish()
	} else if now-cold.progressAt < timeout || c.beforeWriteDeadline() {
		c.checkAfter(min(timeout/progressChecks, c.Loop().cfg.LingerTimeout))
	} else if grace := c.retryWithGrace(cold.writeRetried); grace > 0 {
		cold.writeRetried = true
		c.checkAfter(grace)
	} else {
		c.Abort(ErrWriteTimeout)
	}
}

// beforeWriteDeadline reports whether the peer has been given longer than the write timeout.
func (c *Conn) beforeWriteDeadline() bool {
	h, ok := c.handler.(hooks.WriteDeadline[*Conn])
	return ok && time.Now().Before(h.WriteDeadline(c))
}
