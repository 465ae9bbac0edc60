package cluster

import (
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// widestGap keeps a handful of connections from holding an old worker for the whole spread.
	widestGap = 100 * time.Millisecond
	// exodusStep is the shortest time between two looks.
	exodusStep = 10 * time.Millisecond
)

// berth is where a worker process's connections come from and go to. It is loop-only.
type berth interface {
	reportSoon()
	// admitWaiting takes in every connection that the primary has sent.
	admitWaiting()
	// crowded reports whether a move would have to wait.
	crowded() bool
	// send begins to move c, or reports that it cannot just now.
	send(c *reactor.Conn, unparsed []byte) bool
}

// exodus empties one listener of a retiring worker. Connections are served
// until the moment when they move, and the others are warned one after another.
type exodus struct {
	worker  *Worker
	movable bool
	toMove  map[*reactor.Conn]struct{}
	toWarn  list.Ring[*reactor.Conn]

	timer               *scheduler.Timer
	spreadEnd, nextWarn time.Duration // on the loop's clock
}

func (w *Worker) retire(movable []bool) {
	for i, ln := range w.cluster.listeners {
		e := &exodus{worker: w, movable: ln.reopen != nil && i < len(movable) && movable[i], toMove: map[*reactor.Conn]struct{}{}}
		timeout := ln.drainTimeout()
		spread := min(w.cluster.cfg.DrainSpread, timeout/2)
		if spread == 0 {
			spread = timeout / 3
		}
		e.spreadEnd = seam.Open(w.loop.Loop).After(spread)
		e.timer = w.loop.SetTimeout(0, e.step)
		w.loop.SetTimeout(timeout/3*2, e.giveUpMoving)
		w.exoduses = append(w.exoduses, e)
	}
}

// exodusOf returns nil unless the worker is retiring.
func (w *Worker) exodusOf(c *reactor.Conn) *exodus {
	if w.exoduses == nil {
		return nil
	}
	if i := seam.Open(w.loop).Listener(c); i >= 0 {
		return w.exoduses[i]
	}
	return nil
}

func (e *exodus) moving() bool { return e != nil && e.movable && !e.worker.stopping.Load() }

func (e *exodus) unparsed(c *reactor.Conn) (input []byte, atRest bool) {
	if h, ok := c.Handler().(drain.Migratable); ok && e.moving() {
		return h.Unparsed()
	}
	return nil, false
}

func (e *exodus) enlist(c *reactor.Conn) {
	if _, atRest := e.unparsed(c); atRest {
		e.toMove[c] = struct{}{}
	} else {
		e.toWarn.Push(c)
	}
	e.timer.Reset(exodusStep)
}

func (e *exodus) move(c *reactor.Conn, unparsed []byte) bool {
	if e.worker.berth.send(c, unparsed) {
		delete(e.toMove, c)
		return true
	}
	if len(e.toMove) == 0 {
		e.timer.Reset(exodusStep)
	}
	e.toMove[c] = struct{}{}
	return false
}

// moveSome is called whenever the berth may have room.
func (e *exodus) moveSome() {
	for c := range e.toMove {
		if e.worker.berth.crowded() {
			return
		}
		delete(e.toMove, c)
		if unparsed, atRest := e.unparsed(c); !atRest || !e.worker.berth.send(c, unparsed) {
			e.toWarn.Push(c)
		}
	}
}

func (e *exodus) step() {
	e.moveSome()
	now := seam.Open(e.worker.loop.Loop).Clock()
	e.nextWarn = max(e.nextWarn, now-exodusStep)
	for e.toWarn.Len() > 0 && (e.nextWarn <= now || e.spreadEnd <= now) {
		c := e.toWarn.Pop()
		if conns := seam.Open(e.worker.loop); conns.Closing(c) || conns.Marked(c) {
			continue
		}
		e.worker.warnSoon(c)
		gap := max(e.spreadEnd-e.nextWarn, 0) / time.Duration(e.toWarn.Len()+1)
		if e.worker.cluster.cfg.DrainSpread == 0 {
			gap = min(gap, widestGap)
		}
		e.nextWarn += gap
	}
	switch {
	case len(e.toMove) > 0:
		e.timer.Reset(exodusStep)
	case e.toWarn.Len() > 0:
		e.timer.Reset(max(e.nextWarn-now, exodusStep))
	}
}

// giveUpMoving leaves those that no other worker would take the time to end gracefully.
func (e *exodus) giveUpMoving() {
	e.movable = false
	clear(e.toMove)
	for _, c := range seam.Open(e.worker.loop).Conns() {
		if e.worker.exodusOf(c) == e {
			e.worker.warnSoon(c)
		}
	}
}
