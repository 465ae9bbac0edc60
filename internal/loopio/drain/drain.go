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

// Lingering is a handler that ends a drain by closing its connection once that is quiet. On a
// listener with a drain timeout of its own, it leaves the connection open until OnStayOver.
type Lingering interface {
	OnStayOver()
}
