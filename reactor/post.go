package reactor

import (
	"bytes"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/scheduler"
)

// maxWaitingPosts bounds the posted writes that wait for one connection to drain.
// The hard limit does not, as they may be tiny or empty.
const maxWaitingPosts = 1 << 16

// PostWrite is Write for any goroutine. It copies p and never blocks.
//
// If it returns nil, done is called exactly once, on the loop: with nil when p
// is accepted and there is room for more, or with the reason that it was not. A
// producer that waits for done is therefore paced by the peer. done may be nil.
// Otherwise the error is [scheduler.ErrQueueFull] or [scheduler.ErrClosed].
func (c *Conn) PostWrite(p []byte, done func(error)) error {
	l, size := c.Loop(), int64(len(p))
	if others := l.postedBytes.Add(size) - size; others > int64(l.cfg.Watermarks.Max) {
		l.postedBytes.Add(-size)
		return scheduler.ErrQueueFull
	}
	write := &postedWrite{data: bytes.Clone(p)}
	l.offLoop.mu.Lock()
	defer l.offLoop.mu.Unlock()
	if err := l.Post(func() { c.writePosted(write, done) }); err != nil {
		l.postedBytes.Add(-size)
		return err
	}
	if l.offLoop.posted == nil {
		l.offLoop.posted = map[*Conn][]*postedWrite{}
	}
	l.offLoop.posted[c] = append(l.offLoop.posted[c], write)
	return nil
}

// postedWrite is a PostWrite that the loop has yet to run.
type postedWrite struct {
	data  []byte
	taken bool // by a later Write, which must not overtake it
}

// takePosted returns what is left to write of w, which is c's oldest.
func (c *Conn) takePosted(w *postedWrite) []byte {
	l := c.Loop()
	l.offLoop.mu.Lock()
	defer l.offLoop.mu.Unlock()
	if w.taken {
		return nil
	}
	posted := l.offLoop.posted[c]
	if posted[0] = nil; len(posted) == 1 {
		delete(l.offLoop.posted, c)
	} else {
		l.offLoop.posted[c] = posted[1:]
	}
	l.postedBytes.Add(-int64(len(w.data)))
	return w.data
}

func (c *Conn) writePosted(w *postedWrite, done func(error)) {
	if c.public.Load()&publicPending != 0 {
		c.takePending()
	}
	p := c.takePosted(w) // what is pending from now on follows it
	if done != nil && c.waitingPosts() >= maxWaitingPosts {
		c.Abort(backpressure.ErrOverflow)
	}
	switch more, err := c.write(p); {
	case done == nil:
	case c.waitingPosts() == 0 && (more || err != nil):
		done(err)
	default: // behind the others, even if there is room by now
		cold := c.ensureCold()
		cold.waitingPosts = append(cold.waitingPosts, done)
	}
}

func (c *Conn) waitingPosts() int {
	if c.cold == nil {
		return 0
	}
	return len(c.cold.waitingPosts)
}

// completePosts follows a drain, or the end of writing.
func (c *Conn) completePosts() {
	if c.waitingPosts() == 0 {
		return
	}
	var err error
	if !c.writable() {
		err = c.closedErr()
	}
	waiting := c.cold.waitingPosts
	c.cold.waitingPosts = nil
	for _, done := range waiting {
		c.core().Invoke(seam.Func(func() { done(err) }))
	}
}
