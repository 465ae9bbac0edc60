package reactor

// Handler receives a connection's events, on its loop. Its methods must not
// block. A panic in one is logged, and aborts that connection.
type Handler interface {
	// OnData receives the next bytes. p is borrowed until OnData returns.
	OnData(c *Conn, p []byte)
	// OnEnd follows the peer's last byte. The connection can still be written
	// to, and stays open until it is closed or half-closed.
	OnEnd(c *Conn)
	// OnDrain follows a write that reported false, once there is room again.
	OnDrain(c *Conn)
	// OnClose is the last call, in the close phase. cause is nil if the connection
	// was closed in order and every accepted byte reached the kernel.
	OnClose(c *Conn, cause error)
}

// TimeoutHandler is a [Handler] that decides what a read timeout means.
// Otherwise one closes the connection, with [ErrReadTimeout] as the cause.
type TimeoutHandler interface {
	Handler
	OnTimeout(c *Conn)
}

// Funcs is a [Handler] made of functions, any of which may be nil. Without End,
// the connection is closed when the peer has finished sending.
type Funcs struct {
	Data  func(c *Conn, p []byte)
	End   func(c *Conn)
	Drain func(c *Conn)
	Close func(c *Conn, cause error)
}

// OnData calls Data.
func (f Funcs) OnData(c *Conn, p []byte) {
	if f.Data != nil {
		f.Data(c, p)
	}
}

// OnEnd calls End.
func (f Funcs) OnEnd(c *Conn) {
	if f.End == nil {
		c.Close()
		return
	}
	f.End(c)
}

// OnDrain calls Drain.
func (f Funcs) OnDrain(c *Conn) {
	if f.Drain != nil {
		f.Drain(c)
	}
}

// OnClose calls Close.
func (f Funcs) OnClose(c *Conn, cause error) {
	if f.Close != nil {
		f.Close(c, cause)
	}
}
