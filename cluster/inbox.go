package cluster

import (
	"sync"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
)

// inboxSize bounds the connections that wait for one worker.
const inboxSize = 1024

// accepted is a connection on its way to a worker.
type accepted struct {
	socket driver.Socket
	door   *door
}

func (a accepted) drop() {
	a.socket.Close()
	a.door.listener.count(-1)
}

// inbox carries connections from the acceptLoop to a worker. Both take from it one
// at a time, so a connection is never held by a loop that is not running.
type inbox struct {
	mu       sync.Mutex
	arrivals list.Ring[accepted]
	notified bool // the worker will look, until it finds nothing
}

func (in *inbox) len() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.arrivals.Len()
}

func (in *inbox) put(a accepted) (mustNotify bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.arrivals.Push(a)
	mustNotify, in.notified = !in.notified, true
	return mustNotify
}

func (in *inbox) take() (a accepted, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.arrivals.Len() == 0 {
		in.notified = false
		return accepted{}, false
	}
	return in.arrivals.Pop(), true
}
