package cluster

import (
	"time"

	"github.com/rota/rota/internal/base/list"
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

// connTransfer is where a worker process's connections come from and go to. It is loop-only.
type connTransfer interface {
	reportSoon()
	// admitWaiting takes in every connection that the primary has sent.
	admitWaiting()
	// congested reports whether a move would have to wait.
	congested() bool
	// send begins to move c, or reports that it cannot just now.
	send(c *reactor.Conn, unparsed []byte) bool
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
	if h, ok := c.Handler().(drain.Migratable); ok && m.moving() {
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
	if m.worker.primary.send(c, unparsed) {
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
		delete(m.toMove, c)
		if unparsed, idle := m.unparsed(c); !idle || !m.worker.primary.send(c, unparsed) {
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
