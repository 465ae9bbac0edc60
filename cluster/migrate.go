package cluster

// This file moves connections between workers: from one that retires, and from one that is busy.

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// widestGap keeps a handful of connections from holding an old worker for the whole spread.
	widestGap = 100 * time.Millisecond
	// migrationStep is the shortest time between two looks.
	migrationStep = 10 * time.Millisecond
)

// connTransfer takes a worker's connections to other workers. It is loop-only.
type connTransfer interface {
	// reportBusy asks for a less busy worker, and may lead to [balance.LoadWatch.Offload].
	reportBusy()
	// send begins to move c, or reports that it cannot just now. If it is not rebalanced, any worker will do.
	send(c *reactor.Conn, unparsed []byte, rebalanced bool) bool
}

// primaryLink is where a worker process's connections come from and go to. It is loop-only.
type primaryLink interface {
	reportSoon()
	// admitWaiting takes in every connection that the primary has sent.
	admitWaiting()
	// congested reports whether a move would have to wait.
	congested() bool
	// returnUDP says that the worker has stopped reading a socket that it was lent.
	returnUDP(listener, number int)
}

func (w *Worker) reportBusy() {
	if w.cluster.WorkerCount() > 1 && w.cluster.cfg.Policy != SourceHash && !w.drainRequested {
		w.transfer.reportBusy()
	}
}

func (w *Worker) canMove(c *reactor.Conn) bool {
	return !w.sockets.Closing(c) && w.cluster.listeners[w.sockets.Listener(c)].reopen != nil && (w.primary == nil || w.sockets.CanExport(c))
}

// moving reports whether c is to leave a retiring worker for another, if its handler lets it.
func (w *Worker) moving(c *reactor.Conn) bool {
	return w.migrationOf(c).moving() && w.sockets.CanExport(c)
}

// move is called between two of c's messages, and reports whether c is leaving.
func (w *Worker) move(c *reactor.Conn, unparsed []byte) bool {
	if w.moving(c) {
		return w.migrationOf(c).move(c, unparsed)
	}
	if w.drainRequested || !w.transfer.send(c, unparsed, true) {
		return false
	}
	w.loadWatch.Left(c)
	w.moved.Add(1)
	return true
}

// detach is the start of every move. then gets the socket with all its unhandled input, unless c fails first.
func (w *Worker) detach(c *reactor.Conn, unparsed []byte, then func(driver.Detached)) bool {
	unparsed = slices.Clone(unparsed)
	detach := w.sockets.Detach
	if _, stateful := c.Handler().(drain.Stateful); stateful {
		detach = w.sockets.DetachWithOutput
	}
	return detach(c, func(d driver.Detached) {
		if len(d.Unread) > 0 {
			d.ReadTimeout = 0 // bytes that no handler has seen may have ended that wait
		}
		d.Unread = append(unparsed, d.Unread...)
		then(d)
	})
}

// arrival is a connection from another worker.
type arrival struct {
	driver.Detached
	protocol   string
	state      []byte // its handler's
	rebalanced bool
}

// readmit is the end of every move. The connection is already counted.
func (w *Worker) readmit(ln *Listener, a arrival) {
	w.admitters[ln.index].admit(a.Socket, func(c *reactor.Conn) reactor.Handler {
		if a.Local != nil {
			w.sockets.Relay(c, a.Local, a.Remote)
		}
		if len(a.Unsent) > 0 {
			_, _ = w.sockets.Queue(c, a.Unsent) // a failure aborts c, which its handler hears of
		}
		if a.protocol != ln.protocol { // a second reload has overtaken the move
			w.noteDeclined(c.RemoteAddr(), fmt.Errorf("it speaks %s, and the listener now %s", a.protocol, ln.protocol))
			c.Close()
			return nil
		}
		if a.rebalanced {
			w.loadWatch.Arrived(c)
		}
		w.drainIfLate(c)
		ln.reopen(w, c, drain.Arrival{State: a.state, Unread: a.Unread, ReadTimeout: a.ReadTimeout})
		return nil
	})
}

// noteDeclined is for a connection from another worker that cannot be carried on.
func (w *Worker) noteDeclined(remote net.Addr, reason error) {
	if w.migrations == nil { // or else its end is counted
		w.declined++
	}
	w.noteFailedMove("closing a connection that could not be restored", remote, reason)
}

func (w *Worker) noteFailedMove(message string, remote net.Addr, reason error) {
	w.failedMoves.Add(1)
	w.moveLog.Do(func() { w.loop.Logger().Warn(message, "remote", fmt.Sprint(remote), "error", reason) })
}

// migration empties one listener of a retiring worker. Connections are served
// until the moment when they move, and the others are told of the drain one after another.
type migration struct {
	worker   *Worker
	movable  bool
	toMove   map[*reactor.Conn]struct{}
	toNotify list.Ring[*reactor.Conn]

	timer                 *scheduler.Timer
	spreadEnd, nextNotice time.Duration // on the loop's clock
}

func (w *Worker) retire(movable []bool) {
	for i, ln := range w.cluster.listeners {
		m := &migration{worker: w, movable: ln.reopen != nil && i < len(movable) && movable[i], toMove: map[*reactor.Conn]struct{}{}}
		timeout := ln.drainTimeout()
		spread := min(w.cluster.cfg.DrainSpread, timeout/2)
		if spread == 0 {
			spread = timeout / 3
		}
		m.spreadEnd = w.core.After(spread)
		m.timer = w.loop.SetTimeout(0, m.step)
		w.loop.SetTimeout(timeout/3*2, m.giveUpMoving)
		w.migrations = append(w.migrations, m)
	}
}

// migrationOf returns nil unless the worker is retiring.
func (w *Worker) migrationOf(c *reactor.Conn) *migration {
	if w.migrations == nil {
		return nil
	}
	if i := w.sockets.Listener(c); i >= 0 {
		return w.migrations[i]
	}
	return nil
}

func (m *migration) moving() bool { return m != nil && m.movable && !m.worker.stopping.Load() }

func (m *migration) unparsed(c *reactor.Conn) (input []byte, idle bool) {
	if h, ok := c.Handler().(drain.Migratable); ok && m.worker.moving(c) && !m.worker.sockets.Closing(c) {
		return h.Unparsed()
	}
	return nil, false
}

func (m *migration) add(c *reactor.Conn) {
	if _, idle := m.unparsed(c); idle {
		m.toMove[c] = struct{}{}
	} else {
		m.toNotify.Push(c)
	}
	m.timer.Reset(migrationStep)
}

func (m *migration) move(c *reactor.Conn, unparsed []byte) bool {
	if m.worker.transfer.send(c, unparsed, false) {
		delete(m.toMove, c)
		return true
	}
	if len(m.toMove) == 0 {
		m.timer.Reset(migrationStep)
	}
	m.toMove[c] = struct{}{}
	return false
}

// moveSome is called whenever the channel to the primary may have room.
func (m *migration) moveSome() {
	for c := range m.toMove {
		if m.worker.primary.congested() {
			return
		}
		if unparsed, idle := m.unparsed(c); idle {
			m.move(c, unparsed)
		} else {
			delete(m.toMove, c)
			m.toNotify.Push(c)
		}
	}
}

func (m *migration) step() {
	m.moveSome()
	now := m.worker.core.Clock()
	m.nextNotice = max(m.nextNotice, now-migrationStep)
	for m.toNotify.Len() > 0 && (m.nextNotice <= now || m.spreadEnd <= now) {
		c := m.toNotify.Pop()
		if conns := m.worker.sockets; conns.Closing(c) || conns.Marked(c) {
			continue
		}
		m.worker.notifySoon(c)
		gap := max(m.spreadEnd-m.nextNotice, 0) / time.Duration(m.toNotify.Len()+1)
		if m.worker.cluster.cfg.DrainSpread == 0 {
			gap = min(gap, widestGap)
		}
		m.nextNotice += gap
	}
	switch {
	case len(m.toMove) > 0:
		m.timer.Reset(migrationStep)
	case m.toNotify.Len() > 0:
		m.timer.Reset(max(m.nextNotice-now, migrationStep))
	}
}

// giveUpMoving stops the migration, while the remaining connections still have time to close gracefully.
func (m *migration) giveUpMoving() {
	m.movable = false
	clear(m.toMove)
	for _, c := range m.worker.sockets.Conns() {
		if m.worker.migrationOf(c) == m {
			m.worker.notifySoon(c)
		}
	}
}
