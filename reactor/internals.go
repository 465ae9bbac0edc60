package reactor

import (
	"net"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/buffer"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// internals is what the packages above need from a loop, and users do not. They
// reach it through seam.Open. Methods are loop-only unless they say otherwise.
type internals struct{ loop *Loop }

// Network returns the loop's network. It is safe from any goroutine.
func (p *internals) Network() driver.Network { return p.loop.network }

// LoopOf returns the loop that l is part of, or nil. It is safe from any goroutine.
func (*internals) LoopOf(l *scheduler.Loop) *Loop {
	if phase, ok := tasks.Core(l).Poller().(interface{ owner() *Loop }); ok {
		return phase.owner()
	}
	return nil
}

// Notify calls ready whenever something has arrived on fd, on a loop whose network is a [driver.Importer].
func (p *internals) Notify(fd int, ready func()) (stop func(), err error) {
	return p.loop.poller.(driver.Notifier).Notify(fd, func() { p.loop.core.Call(seam.Func(ready)) })
}

// Accept hands port's connections to taker. It takes over port, even if it fails.
func (p *internals) Accept(port driver.Port, taker acceptor.Taker) (*acceptor.Acceptor, error) {
	return p.loop.accept(port, taker)
}

// UDP returns the owner of the loop's UDP sockets.
func (p *internals) UDP() *datagram.Host { return &p.loop.udp }

// Admitter returns a function that makes a listener's socket, accepted elsewhere, a
// connection of this loop. released is called once for each, when it has gone.
func (p *internals) Admitter(listener int, released func()) (admit func(driver.Socket, func(*Conn) Handler)) {
	return (&connGroup{loop: p.loop, core: p.loop.core, throttles: true, released: released, tag: listener + 1}).admit
}

// Listener returns the number that c's admitter was given, or -1.
func (*internals) Listener(c *Conn) int { return c.group.tag - 1 }

// SetMark sets a bit on c that the reactor keeps for the loop's owner, and never reads.
func (*internals) SetMark(c *Conn, on bool) {
	c.flags &^= marked
	if on {
		c.flags |= marked
	}
}

// Marked returns that bit.
func (*internals) Marked(c *Conn) bool { return c.is(marked) }

// Relay gives c the addresses of the connection that a proxy accepted.
func (*internals) Relay(c *Conn, local, remote net.Addr) {
	c.setStream(&relayed{c.socket(), local, remote})
}

// Replay gives c's new handler, or its handshake, bytes that were read before its time.
// A handler that has paused gets them once it resumes.
func (*internals) Replay(c *Conn, p []byte) { c.replay(p) }

// Detach is Close that leaves the socket open: once the output has left, then gets it, just
// before OnClose. If c fails first, then is not called. It reports false if c cannot be detached.
func (*internals) Detach(c *Conn, then func(driver.Detached)) bool { return c.detach(then) }

// DetachWithOutput is Detach that ends c in this turn, and gives then the output that has not left.
func (*internals) DetachWithOutput(c *Conn, then func(driver.Detached)) bool {
	return c.detachWithOutput(then)
}

// CanDetach reports whether Detach would succeed.
func (*internals) CanDetach(c *Conn) bool { return c.canDetach() }

// SkipKeepAlive spares the loop's dials the system calls that set keep-alive, where the driver can. It is for brief connections.
func (p *internals) SkipKeepAlive() { p.loop.noKeepAlive = true }

// Conns returns the connections that have not been released.
func (p *internals) Conns() []*Conn { return p.loop.conns.Values() }

// Empty reports whether every connection has been released.
func (p *internals) Empty() bool { return p.loop.conns.Front() == nil }

// OnEmpty sets a function to call whenever the last connection has been released.
func (p *internals) OnEmpty(fn func()) { p.loop.emptied = fn }

// Retain, called from OnClose, keeps c counted until Release, for a handler that is still running.
func (*internals) Retain(c *Conn) {
	if c.life != lifeRetained {
		c.move(&c.life, lifeRetained)
	}
}

// Release undoes Retain, if that was called, in a later callback.
func (*internals) Release(c *Conn) {
	if c.life == lifeRetained {
		c.release()
	}
}

// Dismiss is Close for a peer that is idle, and may not notice for a long time.
func (*internals) Dismiss(c *Conn) {
	c.noteAbandoned() // a worker's stop does this to the connections that the user left open
	c.closeIdle()
}

// Quiet reports whether c is being read, and nothing is on its way in either direction, even in the kernel.
func (*internals) Quiet(c *Conn) bool {
	return c.in == inputReading && c.writable() && c.Buffered() == 0 && c.stream.Unsent() == 0 && !c.stream.HasInput()
}

// CloseQuiet is Close for a connection that was Quiet. With no reply to protect, it does not linger.
func (*internals) CloseQuiet(c *Conn) {
	c.Close()
	if c.in == inputDiscarding {
		c.moveInput(inputDone)
	}
	if c.out == outputFINSent {
		c.finish()
	}
}

// Streamed keeps c reading while its output is full, for a reader that pauses it by itself.
func (*internals) Streamed(c *Conn, on bool) { c.setStreamed(on) }

// TakeReceived returns the buffer that holds p, or nil. p must be what OnData was given, and is the buffer's from then on.
func (*internals) TakeReceived(c *Conn, p []byte) *buffer.Bytes { return c.takeReceived(p) }

// FlushSoon sends c's output with the loop's next batch, and so ahead of what other connections have queued.
func (*internals) FlushSoon(c *Conn) { c.flushSoon() }

// FlushBatch sends that batch now.
func (p *internals) FlushBatch() { p.loop.flushBatch() }

// Queue is [Conn.Write] without the hard limit, for a caller that bounds its own output.
func (*internals) Queue(c *Conn, p []byte) (more bool, err error) { return c.queue(p) }

// QueueShared is Queue without the copy.
func (*internals) QueueShared(c *Conn, s *buffer.Shared) (more bool, err error) {
	return c.queueShared(s)
}

// Blocked reports whether c's peer has stopped reading, for one who holds memory until it
// reads on. It is false while the output has an account of its own, which settles that.
func (*internals) Blocked(c *Conn) bool { return c.blocked() }

// Send is [Stream.Send].
func (*internals) Send(t *scheduler.Task, c *Conn, p []byte) error { return c.writePaced(t, p) }

// MayAwaitConn fails unless the caller is t's own code, on c's loop. It is safe from any goroutine.
func (*internals) MayAwaitConn(t *scheduler.Task, c *Conn) error { return c.mayAwait(t) }

// AwaitFIN follows CloseWrite, and reports whether all output reached the kernel.
func (*internals) AwaitFIN(t *scheduler.Task, c *Conn) error { return c.awaitFIN(t) }

// Duplicate returns a second handle on c's socket, for a goroutine to write to while c
// does not. It is nil if output is queued, or the driver or TLS stands in the way.
func (*internals) Duplicate(c *Conn) net.Conn {
	stream, ok := c.socket().(driver.Duplicator)
	c.Flush()
	if !ok || c.Buffered() > 0 || !c.writable() {
		return nil
	}
	second, _ := stream.Duplicate() // without a descriptor to spare, the caller copies
	return second
}

// Config returns the loop's settings, with their defaults. It is safe from any goroutine.
func (p *internals) Config() *Config { return &p.loop.cfg }

// Closing reports whether c was closed or aborted.
func (*internals) Closing(c *Conn) bool { return c.closing() }

// Closed reports whether c only waits to be released.
func (*internals) Closed(c *Conn) bool { return c.closed() }

// Full reports whether WaitDrain would wait or fail.
func (*internals) Full(c *Conn) bool { return !c.hasRoom() }

// SetReadTimeoutFrom is [Conn.SetReadTimeout], counted from now on the loop's clock.
func (*internals) SetReadTimeoutFrom(c *Conn, now, d time.Duration) { c.setReadTimeoutFrom(now, d) }

// ReadTimeLeft returns what remains of c's read timeout.
func (p *internals) ReadTimeLeft(c *Conn) time.Duration {
	if c.readDue == 0 || c.in != inputReading {
		return c.readDue
	}
	return max(c.readDue-p.loop.core.Clock(), 0)
}
