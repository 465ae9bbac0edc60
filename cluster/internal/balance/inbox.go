package balance

import (
	"sync"

	"github.com/rota/rota/internal/base/list"
)

// InboxSize bounds the connections that wait for one loop.
const InboxSize = 1024

// Inbox carries connections to a target that is a loop. It and the balancer both take from it one
// at a time, so a connection is never held by a loop that is not running. It is safe from any goroutine.
type Inbox[C Conn] struct {
	mu       sync.Mutex
	conns    list.Ring[C]
	notified bool // the target will look, until it finds nothing
}

// Len returns the number of connections that wait.
func (in *Inbox[C]) Len() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.conns.Len()
}

// Put adds c, and reports whether the target must be told to look.
func (in *Inbox[C]) Put(c C) (mustNotify bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.conns.Push(c)
	mustNotify, in.notified = !in.notified, true
	return mustNotify
}

// Take removes the oldest connection.
func (in *Inbox[C]) Take() (c C, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.conns.Len() == 0 {
		in.notified = false
		return c, false
	}
	return in.conns.Pop(), true
}
