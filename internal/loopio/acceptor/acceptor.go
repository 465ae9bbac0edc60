// Package acceptor takes connections from a port on a loop: in bounded batches,
// only while there is room, and with back-off when the system refuses.
package acceptor

import (
	"net"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

const (
	// Batch is the most that a short turn accepts, so that a burst does not slow the loop.
	Batch = 64
	// A longer turn than batchPeriod accepts more in proportion, up to mostBatches.
	batchPeriod = 4 * time.Millisecond
	mostBatches = 16
	// finalSweep is the length of Linux's default backlog.
	finalSweep = 4096

	shortestBackOff = 5 * time.Millisecond
	longestBackOff  = 250 * time.Millisecond
)

// Taker receives an acceptor's connections.
type Taker interface {
	// HasRoom is asked before each accept. After a no, call [Acceptor.Resume].
	HasRoom() bool
	Take(driver.Socket)
}

// RoomMaker is a [Taker] that can close a connection for the sake of a new one.
type RoomMaker interface {
	// MakeRoom follows a no from HasRoom, if clients are waiting.
	MakeRoom(clients int)
}

// Acceptor is loop-only, and keeps its loop alive until it is closed.
type Acceptor struct {
	loop     *scheduler.Loop
	core     *core.Loop
	listener driver.Listener // nil once closed
	addr     net.Addr
	taker    Taker
	queued   bool // a batch is due, or the back-off is running
	backOff  time.Duration
	failure  rate.Sometimes
	record   *tracking.Record
}

// Start takes over port, even if it fails.
func Start(loop *scheduler.Loop, poller driver.Poller, port driver.Port, taker Taker) (*Acceptor, error) {
	a := &Acceptor{loop: loop, core: tasks.Core(loop), addr: port.Addr(), taker: taker, failure: rate.Sometimes{Interval: 10 * time.Second}}
	var err error
	a.listener, err = poller.Watch(port, func() {
		if !a.queued {
			a.core.Call(a)
		}
	})
	if err != nil {
		return nil, err
	}
	a.core.Ref(1)
	a.record = a.core.Resources().Begin(tracking.Listener, a.addr.String())
	return a, nil
}

// Resume accepts again on the next turn.
func (a *Acceptor) Resume() {
	if !a.queued && a.listener != nil {
		a.queued = true
		a.core.Pend(a)
	}
}

// BatchSize returns how many connections l takes on in one turn, which grows with the length of its turns.
// Otherwise an overload would queue in the kernel's backlog, where nobody can refuse a client or choose among them.
func BatchSize(l *core.Loop) int {
	return Batch * int(min(max(l.UsualTurn()/batchPeriod, 1), mostBatches))
}

// Run accepts one batch.
func (a *Acceptor) Run() {
	defer a.record.Enter().Leave()
	a.queued = false
	more, err := a.accept(BatchSize(a.core))
	if more {
		a.Resume()
	}
	if err == nil {
		return
	}
	a.backOff = min(max(2*a.backOff, shortestBackOff), longestBackOff)
	a.queued = true
	a.loop.SetTimeout(a.backOff, a.Run).Unref()
	a.failure.Do(func() {
		a.loop.Logger().Error("cannot accept connections; retrying", "address", a.addr.String(), "error", err)
	})
}

func (a *Acceptor) accept(limit int) (more bool, err error) {
	for range limit {
		if a.listener == nil {
			return false, nil
		}
		if !a.taker.HasRoom() {
			a.askForRoom()
			return false, nil
		}
		socket, err := a.listener.Accept()
		if socket == nil {
			return false, err
		}
		a.backOff = 0
		a.taker.Take(socket)
	}
	return true, nil
}

func (a *Acceptor) askForRoom() {
	maker, ok := a.taker.(RoomMaker)
	if !ok {
		return
	}
	if clients := a.listener.Waiting(); clients > 0 {
		maker.MakeRoom(min(clients, Batch))
	}
}

// Sweep accepts those who are already waiting, as closing the port would reset them.
func (a *Acceptor) Sweep() {
	_, _ = a.accept(finalSweep) // there is no later to retry in
}

// Retire is Close that still takes the connections that the driver has accepted ahead.
func (a *Acceptor) Retire() {
	prefetcher, ok := a.listener.(driver.Prefetcher)
	if !ok {
		a.Close()
		return
	}
	a.forgetListener()
	for _, socket := range prefetcher.TakePending() {
		if a.taker.HasRoom() {
			a.taker.Take(socket)
		} else {
			socket.Close()
		}
	}
}

// Close closes the port. Further calls do nothing.
func (a *Acceptor) Close() error {
	listener := a.listener
	if listener == nil {
		return nil
	}
	a.forgetListener()
	return listener.Close()
}

// Abort is Close by a loop that is stopping.
func (a *Acceptor) Abort() {
	a.record.Abandon()
	a.Close()
}

func (a *Acceptor) forgetListener() {
	record := a.record
	a.listener, a.record = nil, nil // a batch may still be queued
	a.core.Ref(-1)
	record.End()
}
