package netconn

// CloseWithError is Close, with a reset if there is a cause, so that the peer does not take what it got for the whole.
func (c *Conn) CloseWithError(cause error) error {
	if cause != nil && !c.closed.Load() {
		Reset(c)
	}
	return c.Close()
}
