package sim

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/rota/rota/internal/driver"
)

// capacity is how many bytes may be on their way in one direction.
const capacity = 128 << 10

// end is one side of a connection. Its unexported methods need the network's lock.
type end struct {
	network *Network
	peer    *end
	addr    net.Addr
	random  *rand.Rand
	notice  *driver.Notice // nil unless a loop has adopted it
	changed *sync.Cond     // wakes a blocking client

	input                    bytes.Buffer
	sentFIN, closed, isReset bool
}

func (e *end) chance(p float64) bool { return p > 0 && e.random.Float64() < p }

// shorten prefers tiny sizes, as those find the bugs in parsers.
func (e *end) shorten(n int) int {
	if n > 1 && e.chance(e.network.faults.Short) {
		return 1 + e.random.IntN(min(n, 1<<e.random.IntN(17)))
	}
	return n
}

// read returns 0, nil if nothing has arrived.
func (e *end) read(p []byte) (int, error) {
	switch {
	case e.closed:
		return 0, net.ErrClosed
	case e.isReset:
		return 0, syscall.ECONNRESET
	case e.input.Len() > 0:
		e.peer.signal()
		return e.input.Read(p[:e.shorten(min(len(p), e.input.Len()))])
	case e.peer.sentFIN:
		return 0, io.EOF
	default:
		return 0, nil
	}
}

// write returns 0, nil if there is no room.
func (e *end) write(p []byte) (int, error) {
	switch {
	case e.closed:
		return 0, net.ErrClosed
	case e.isReset || e.sentFIN:
		return 0, syscall.EPIPE
	case e.peer.closed:
		e.reset()
		return len(p), nil
	}
	n := e.shorten(min(len(p), e.room()))
	if n > 0 {
		e.peer.signal()
	}
	return e.peer.input.Write(p[:n])
}

func (e *end) room() int { return capacity - e.peer.input.Len() }

func (e *end) reset() {
	for _, side := range [...]*end{e, e.peer} {
		side.isReset = true
		side.input.Reset()
		side.signal()
	}
}

func (e *end) close(reset bool) {
	if e.closed {
		return
	}
	if reset || e.input.Len() > 0 {
		e.reset()
	}
	e.closed, e.sentFIN = true, true
	e.network.open--
	e.peer.signal()
}

func (e *end) signal() {
	e.changed.Broadcast()
	switch faults := e.network.faults; {
	case e.notice == nil || e.closed:
	case e.chance(faults.Delay):
		time.AfterFunc(time.Duration(e.random.Int64N(int64(faults.MaxDelay)+1)), e.notice.Post)
	default:
		e.notice.Post()
	}
}

func (e *end) lock() (unlock func()) {
	e.network.mu.Lock()
	return e.network.mu.Unlock
}

func (e *end) CloseWrite() error {
	defer e.lock()()
	e.sentFIN = true
	e.peer.signal()
	return nil
}

func (e *end) Close() error {
	defer e.lock()()
	e.close(false)
	return nil
}

func (e *end) LocalAddr() net.Addr  { return e.addr }
func (e *end) RemoteAddr() net.Addr { return e.peer.addr }
