package reactor

// Unsent returns how much of c's output is below its queue, and has not been acknowledged by the peer.
func (*internals) Unsent(c *Conn) int {
	if c.closed() {
		return 0
	}
	return c.stream.Unsent()
}
