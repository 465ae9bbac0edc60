package shm

// A process that has waiters listens on a datagram socket, where the one that frees a permit tells it which
// cell to look at. A futex would hold a thread, and with it a worker's only processor until Go noticed.

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// sweepEvery is how often all waiters look for themselves. That covers a holder
// that was killed, a limit that was raised, and a datagram that was dropped.
const sweepEvery = 50 * time.Millisecond

type bell struct {
	mu        sync.Mutex
	socket    *net.UnixConn     // nil until it is needed
	watchers  map[int64]watcher // by their cell's offset
	listening bool
}

type watcher struct {
	cell  *cell
	retry func()
}

func (w watcher) wake() {
	w.cell.rung.Store(0)
	w.retry()
}

func bellAddress(name uint64) string { return fmt.Sprintf("@rota-%016x", name) }

// openBell needs the bell's lock. It returns nil if there is no descriptor to be had, and then sweeps must do.
func (r *Region) openBell() *net.UnixConn {
	if r.bell.socket == nil {
		name := rand.Uint64() | 1
		if socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: bellAddress(name)}); err == nil {
			r.bell.socket = socket
			r.header.members[r.self].bell.Store(name)
		}
	}
	return r.bell.socket
}

func (r *Region) watch(c *cell, offset int64, retry func()) {
	b := &r.bell
	b.mu.Lock()
	defer b.mu.Unlock()
	c.rung.Store(0)
	b.watchers[offset] = watcher{c, retry}
	if !b.listening {
		b.listening = true
		go b.listen(r.openBell())
	}
}

func (r *Region) unwatch(offset int64) {
	r.bell.mu.Lock()
	defer r.bell.mu.Unlock()
	delete(r.bell.watchers, offset)
}

func (r *Region) ring(c *cell, offset int64) {
	owner := c.owner.Load()
	if owner == 0 || !c.rung.CompareAndSwap(0, 1) {
		return
	}
	r.bell.mu.Lock()
	socket := r.openBell()
	r.bell.mu.Unlock()
	if socket != nil {
		sendAtOnce(socket, bellAddress(r.header.members[owner-1].bell.Load()), binary.BigEndian.AppendUint64(nil, uint64(offset)))
	}
}

// listen returns at the first sweep that finds no watcher.
func (b *bell) listen(socket *net.UnixConn) {
	for {
		next := time.Now().Add(sweepEvery)
		if socket != nil {
			b.answerUntil(socket, next)
		}
		time.Sleep(time.Until(next))
		b.mu.Lock()
		all := slices.Collect(maps.Values(b.watchers))
		b.listening = len(all) > 0
		b.mu.Unlock()
		if len(all) == 0 {
			return
		}
		for _, w := range all {
			w.wake()
		}
	}
}

// answerUntil trusts no datagram: the worst that a stranger's can do is to make a waiter look.
func (b *bell) answerUntil(socket *net.UnixConn, end time.Time) {
	var offset [8]byte
	for err := socket.SetReadDeadline(end); err == nil; {
		_, err = socket.Read(offset[:])
		b.mu.Lock()
		w, watched := b.watchers[int64(binary.BigEndian.Uint64(offset[:]))]
		b.mu.Unlock()
		if watched && err == nil {
			w.wake()
		}
	}
}
