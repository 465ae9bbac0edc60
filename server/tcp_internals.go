package server

import "github.com/rota/rota/server/internal/published"

// protocolHooks is what package websocket adds to its [TCPHandler]. Any of them may be nil.
type protocolHooks[S any] struct {
	protocolLayer[S]
	// WritePublished queues a published message, in place of the framing. It must not await.
	WritePublished func(c *Conn[S], message []byte, frames *published.Frames) error
	// Held returns the bytes that it has accepted for c, and not yet written. It is loop-only.
	Held func(c *Conn[S]) int
	// Incomplete is lent all that has arrived of a frame, each time that grows. It may await.
	Incomplete func(c *Conn[S], input []byte)
}

// served is a [Conn] with any type of state, as its socket's handler.
type served interface { //nolint:unused // reached through package seam
	unhandled() []byte
	unsubscribeAll()
	keep(bytes int)
	awaitPermit() error
	awaitsMemory() bool
}

// Unhandled lends the input that has arrived, and that the handler has not been given yet.
func (p *connInternals) Unhandled() []byte { //nolint:unused // reached through package seam
	if c, ok := p.Raw.Handler().(served); ok {
		return c.unhandled()
	}
	return nil
}

// UnsubscribeAll is for a protocol that may write nothing more, though its socket stays open.
func (p *connInternals) UnsubscribeAll() { //nolint:unused // reached through package seam
	if c, ok := p.Raw.Handler().(served); ok {
		c.unsubscribeAll()
	}
}

// Keep counts against the memory budget a message that Frame is putting together from several. Zero ends it.
func (p *connInternals) Keep(bytes int) { //nolint:unused // reached through package seam
	if c, ok := p.Raw.Handler().(served); ok {
		c.keep(bytes)
	}
}

// AwaitPermit precedes the growth of what Keep counts. It awaits only for a large message, while memory is tight.
func (p *connInternals) AwaitPermit() error { //nolint:unused // reached through package seam
	if c, ok := p.Raw.Handler().(served); ok {
		return c.awaitPermit()
	}
	return nil
}

// AwaitsMemory reports whether the memory budget is holding back the connection's input.
func (p *connInternals) AwaitsMemory() bool { //nolint:unused // reached through package seam
	c, ok := p.Raw.Handler().(served)
	return ok && c.awaitsMemory()
}

func (e *connEvents[S]) awaitsMemory() bool { return e.session != nil && e.session.awaitsMemory }

func (e *connEvents[S]) awaitPermit() error { return e.session.awaitPermitToKeep(e.session.Task) }

func (e *connEvents[S]) keep(bytes int) {
	if e.session != nil {
		e.session.keep(bytes)
	}
}

func (e *connEvents[S]) unhandled() []byte {
	if e.session == nil {
		return nil
	}
	return e.session.Input.Bytes()
}

func (e *connEvents[S]) unsubscribeAll() { e.subscriptions.clear() }
