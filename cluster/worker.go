package cluster

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/cluster/internal/dispatch"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/stall"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// Worker is one loop of a cluster. Its methods are safe from any goroutine, except Go.
type Worker struct {
	workerHidden //nolint:unused // reached through package seam

	cluster       *Cluster
	id            int
	loop          *reactor.Loop
	core          *core.Loop
	sockets       sockets
	inbox         balance.Inbox[accepted]
	assigned      atomic.Int64 // its connections, with those in the inbox
	stopping      atomic.Bool  // true for a full stop, false for a reload
	draining      context.Context
	startDraining context.CancelCauseFunc
	abandon       context.CancelCauseFunc // cancels the loop
	ended         chan struct{}
	err           error // readable once ended is closed

	moved       atomic.Int64 // connections that left for a less busy worker
	displaced   atomic.Int64 // idle ones that made way for a new client
	failedMoves atomic.Int64 // connections that could not be saved or restored

	// The rest is the loop's own.
	admitters      []admitter // by listener
	udp            []*udpSocket
	connections    int          // accepted ones, with their handlers
	primary        primaryLink  // nil unless it is a process
	transfer       connTransfer // nil if it is the only loop of its service
	loadWatch      balance.LoadWatch[*reactor.Conn]
	idleLists      map[int]*balance.IdleList // by listener
	migrations     []*migration              // by listener, while it retires
	dispatcher     *dispatch.Dispatcher
	next           *step
	drainRequested bool
	drainBegun     bool
	drainBegunAt   time.Duration          // on the loop's clock
	staying        map[*reactor.Conn]bool // see letStay
	locals         sync.Map               // a *T under each *Local[T]

	closedRetiring, declined int // see [fdpass.Report]
	moveLog                  rate.Sometimes

	jobs          map[*scheduler.Future[struct{}]]context.CancelCauseFunc
	jobsCancelled bool
}

// sockets is what a worker needs of its loop beyond the public API. Package reactor documents each method.
type sockets interface {
	Network() driver.Network
	UDP() *datagram.Host
	SetWorker(id int)
	Metrics() metrics.Worker
	IOUring() metrics.IOUring
	OnDeadlock(timeout time.Duration, report func(*stall.Deadlock))
	Admitter(listener int, released func()) (admit func(driver.Socket, func(*reactor.Conn) reactor.Handler))

	Conns() []*reactor.Conn
	OnEmpty(fn func())
	Listener(c *reactor.Conn) int
	Marked(c *reactor.Conn) bool
	SetMark(c *reactor.Conn, on bool)
	Closing(c *reactor.Conn) bool
	Closed(c *reactor.Conn) bool
	Dismiss(c *reactor.Conn)

	Detach(c *reactor.Conn, then func(driver.Detached)) bool
	DetachWithOutput(c *reactor.Conn, then func(driver.Detached)) bool
	CanDetach(c *reactor.Conn) bool
	CanExport(c *reactor.Conn) bool
	ExportTLS(detached driver.Socket) (_ driver.Socket, state []byte, _ error)
	ImportTLS(plain driver.Socket, state []byte) (driver.Socket, error)
	Queue(c *reactor.Conn, p []byte) (more bool, err error)
	Relay(c *reactor.Conn, local, remote net.Addr)
}

type admitter struct {
	admit func(driver.Socket, func(*reactor.Conn) reactor.Handler)
	open  func(*reactor.Conn) reactor.Handler
	// leaving counts the connections that are about to be released, and stay counted by their listener as they go to another loop.
	leaving int
}

func newWorker(c *Cluster, id int, loop *reactor.Loop) *Worker {
	w := &Worker{cluster: c, id: id, loop: loop, core: tasks.Core(loop.Loop), sockets: seam.Open(loop), ended: make(chan struct{})}
	w.jobs = map[*scheduler.Future[struct{}]]context.CancelCauseFunc{}
	w.moveLog = rate.Sometimes{First: 20, Interval: time.Second}
	w.idleLists = map[int]*balance.IdleList{}
	w.loadWatch = balance.NewLoadWatch(balance.LoadConfig[*reactor.Conn]{Read: w.reading, ReportBusy: w.reportBusy, CanMove: w.canMove})
	*seam.Open(w) = workerInternals{w}
	w.dispatcher = dispatch.New(loop.Loop, c.handlersFor(w), w.advance)
	w.draining, w.startDraining = context.WithCancelCause(context.Background())
	for _, ln := range c.listeners {
		w.admitters = append(w.admitters, admitter{
			admit: w.sockets.Admitter(ln.index, func() { w.release(ln) }),
			open: func(conn *reactor.Conn) reactor.Handler {
				w.drainIfLate(conn)
				return ln.open(w, conn)
			},
		})
	}
	return w
}

// ID returns the worker's number, from 0. A worker process that takes another's place has the same.
func (w *Worker) ID() int { return w.id }

// Loop returns the worker's loop.
func (w *Worker) Loop() *reactor.Loop { return w.loop }

// Draining returns a context that ends, with [ErrDraining] as its cause, when the worker begins to stop.
func (w *Worker) Draining() context.Context { return w.draining }

func (w *Worker) gone() bool { return isClosed(w.ended) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// stalled includes a loop that has died, which looks idle.
func (w *Worker) stalled() bool { return w.gone() || w.busy() > balance.StallThreshold }

func (w *Worker) hasRoom() bool { return !w.gone() && w.inbox.Len() < balance.InboxSize }
func (w *Worker) load() int     { return int(w.assigned.Load()) }

func (w *Worker) post(fn func()) { w.core.Deliver(seam.Func(fn)) }

func (w *Worker) admitBatch() {
	if more := w.admitSome(acceptor.BatchSize(w.core)); more {
		w.post(w.admitBatch)
	}
}

func (w *Worker) admitSome(limit int) (more bool) {
	for range limit {
		a, ok := w.inbox.Take()
		if !ok {
			return false
		}
		w.admit(a)
	}
	return true
}

// admit opens a connection that is already counted in assigned.
func (w *Worker) admit(a accepted) {
	w.connections++
	if a.moved != nil {
		w.readmit(a.port.listener, arrival{Detached: *a.moved, protocol: a.port.listener.protocol, rebalanced: true})
		return
	}
	e := &w.admitters[a.port.listener.index]
	e.admit(a.socket, e.open)
}

func (w *Worker) release(ln *Listener) {
	w.assigned.Add(-1)
	if entry := &w.admitters[ln.index]; entry.leaving > 0 {
		entry.leaving--
	} else {
		ln.count(-1)
	}
	if w.migrations != nil {
		w.closedRetiring++
	}
	if w.primary != nil {
		w.primary.reportSoon()
	}
	w.countDown(1)
}

func (w *Worker) countDown(gone int) {
	w.connections -= gone
	if w.connections == 0 && w.drainRequested {
		w.advance()
	}
}

func (w *Worker) reading() balance.Reading {
	return balance.Reading{Busy: w.core.Meter().Busy(), At: w.core.Clock()}
}

// state answers a survey. ln is where so many clients wait for room, or nil.
func (w *Worker) state(ln *Listener, clients int) balance.State {
	state := balance.State{Reading: w.reading()}
	if w.makesWayAt(ln) {
		state.Idle = w.idleListFor(ln).Longest(clients)
	}
	return state
}

func (w *Worker) makeWay(ln *Listener, clients int) {
	if w.makesWayAt(ln) {
		w.displaced.Add(int64(w.idleListFor(ln).MakeWay(clients)))
	}
}

func (w *Worker) makesWayAt(ln *Listener) bool {
	return ln != nil && !ln.closed.Load() && !w.drainRequested
}

// idleListFor returns the connections that count against the tighter of a listener's two limits.
func (w *Worker) idleListFor(ln *Listener) *balance.IdleList {
	index := balance.AnyListener
	if own, shared := ln.rooms(); own <= max(shared, 0) {
		index = ln.index
	}
	if w.idleLists[index] == nil {
		w.idleLists[index] = balance.NewIdleList(w.loop, index)
	}
	return w.idleLists[index]
}
