// Package drain declares what a draining worker asks of a connection's handler. Package
// cluster finds these methods by type assertion, so each handler asserts that it has them.
package drain

import "time"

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

// Stateful is a [Migratable] handler that has state to take along. Its connection moves with the output that it has yet to send.
type Stateful interface {
	Migratable
	// CanSave reports whether Save may be called now. If not, it is asked again soon.
	CanSave() bool
	// Save is called when the connection is certain to leave. If it fails, the handler gets a notice of the drain instead.
	Save() (state []byte, err error)
}

// MaxState bounds what Save returns, and MaxBuffered the input and output that go with it.
const (
	MaxState    = 24 << 20
	MaxBuffered = 32 << 20
)

// Arrival is what a handler needs to carry on a connection from another worker.
type Arrival struct {
	State  []byte // from Save, or nil
	Unread []byte
	// ReadTimeout is what was left of the wait for input, or 0 if none was running or input has ended it.
	ReadTimeout time.Duration
}
