package websocket

// Flush does what a move does once the handler's Save has returned.
func (c *Conn[S]) Flush() { c.flush() }

// OutboxBytes returns what a move would now leave behind.
func (c *Conn[S]) OutboxBytes() int { return c.outboxBytes() }
