// Package drain declares what a draining worker asks of a connection's handler. Package
// cluster finds these methods by type assertion, so each handler asserts that it has them.
package drain

// Handler is told when its worker begins to drain. Conn is *reactor.Conn, which this layer cannot name.
type Handler[Conn any] interface {
	OnDraining(c Conn)
}

// Migratable is a handler whose connection can move to another worker between two messages.
type Migratable interface {
	// Unparsed returns the buffered input, which it only lends, and whether the connection is between messages.
	Unparsed() (input []byte, idle bool)
}
