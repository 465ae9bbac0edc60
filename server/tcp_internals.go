package server

// served is a [Conn] with any type of state, as its socket's handler.
type served interface { //nolint:unused // reached through package seam
	unhandled() []byte
	unsubscribeAll()
	keep(bytes int)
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
