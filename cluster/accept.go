package cluster

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/driver/listen"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
)

// acceptLoop accepts connections and gives them to workers of its own process.
// Its methods run on its loop, but for post, roomMade and those in start_loops.go.
type acceptLoop struct {
	loop        *reactor.Loop
	balancer    *balance.Balancer[accepted, loopTarget]
	coordinator *balance.Coordinator[loopTarget, *Listener] // of all the workers, whichever it deals to
	ports       []*acceptPort
	stopped     bool
	waiting     atomic.Bool // for a connection to close
	limitLog    rate.Sometimes

	// These belong to the goroutine that starts and stops it.
	unused  []binding // its ports, until it starts
	started bool
	abandon func() // cancels its loop; nil if that is a worker's
	ended   chan struct{}
}

type binding struct {
	listener *Listener
	port     driver.Port
}

// acceptPort is one listener's socket on an acceptLoop.
type acceptPort struct {
	balance.Port
	owner       *acceptLoop
	listener    *Listener
	acceptor    *acceptor.Acceptor
	stopKeeping func() // ends the restoring of a Unix socket's file
}

func (c *Cluster) addAcceptLoop(loop *reactor.Loop, workers ...*Worker) {
	a := &acceptLoop{loop: loop, limitLog: rate.Sometimes{Interval: time.Minute}}
	a.balancer = balance.New[accepted, loopTarget](loop.Loop, balance.Config{Policy: c.cfg.Policy.forBalancer()})
	for _, w := range workers {
		a.balancer.Targets = append(a.balancer.Targets, loopTarget{w, a})
	}
	var all []loopTarget
	for _, w := range c.workers {
		all = append(all, loopTarget{w, a})
	}
	a.coordinator = balance.NewCoordinator[loopTarget, *Listener](loop.Loop, c.cfg.Policy.forBalancer(), func() []loopTarget { return all })
	c.acceptLoops = append(c.acceptLoops, a)
}

func (a *acceptLoop) post(fn func()) bool { return tasks.Core(a.loop.Loop).Deliver(seam.Func(fn)) }

// onWorker reports whether its loop is that of its only worker.
func (a *acceptLoop) onWorker() bool { return a.balancer.Targets[0].loop == a.loop }

func (a *acceptLoop) start() (err error) {
	for _, b := range a.unused {
		if err != nil {
			b.port.Close()
			continue
		}
		err = a.open(b)
	}
	return err
}

// open takes over the port, even if it fails.
func (a *acceptLoop) open(b binding) (err error) {
	p := &acceptPort{Port: balance.Port{Addr: b.listener.Addr()}, owner: a, listener: b.listener}
	if p.acceptor, err = seam.Open(a.loop).Accept(b.port, p); err != nil {
		return err
	}
	p.Resume = func() { p.acceptor.Resume() }
	p.keepFile(b.port)
	a.ports, a.balancer.Ports = append(a.ports, p), append(a.balancer.Ports, &p.Port)
	a.applyListenerCloses()
	return nil
}

// keepFile puts a new socket in the place of a Unix one whose file has gone.
func (p *acceptPort) keepFile(port driver.Port) {
	a, loop := p.owner, seam.Open(p.owner.loop)
	var ctx context.Context
	ctx, p.stopKeeping = context.WithCancel(p.listener.cluster.draining)
	listen.KeepOnLoop(ctx, port, loop.Network(), a.loop.Logger(), a.post, func(fresh driver.Port) error {
		next, err := loop.Accept(fresh, p)
		if err == nil {
			p.acceptor.Sweep()
			p.acceptor.Retire()
			p.acceptor = next
		}
		return err
	})
}

// applyListenerCloses closes the ports of the listeners that were closed.
func (a *acceptLoop) applyListenerCloses() {
	for _, p := range a.ports {
		if p.listener.closed.Load() {
			p.stopKeeping()
			p.acceptor.Close()
		}
	}
}

func (a *acceptLoop) closePorts() {
	for _, p := range a.ports {
		p.acceptor.Retire()
	}
}

// stop sends no connection afterwards, so that the workers' counts are final.
func (a *acceptLoop) stop() {
	for _, p := range a.ports {
		p.acceptor.Sweep()
	}
	a.closePorts()
	a.balancer.Stop()
	a.stopped = true
}

// roomMade is safe from any goroutine.
func (a *acceptLoop) roomMade() {
	if a.waiting.Load() && a.waiting.Swap(false) {
		a.post(a.balancer.ResumePorts)
	}
}

func (p *acceptPort) HasRoom() bool {
	a, ln := p.owner, p.listener
	if ln.room() == 0 {
		// Look again after raising the flag, or the close that makes room could miss it.
		a.waiting.Store(true)
		if ln.room() == 0 {
			a.limitLog.Do(func() { ln.logLimit(a.loop) })
			return false
		}
	}
	return a.balancer.HasRoom(accepted{port: p})
}

func (p *acceptPort) MakeRoom(clients int) {
	if p.listener.room() == 0 {
		p.owner.coordinator.MakeRoom(p.listener, clients, p.Resume)
	}
}

func (p *acceptPort) Take(socket driver.Socket) {
	p.listener.count(1)
	p.owner.coordinator.Admitted(p.listener)
	p.owner.balancer.Place(accepted{socket: socket, port: p})
}

// accepted is a connection on its way to a worker. Its listener has counted it.
type accepted struct {
	socket driver.Socket
	port   *acceptPort
	moved  *driver.Detached // nil unless it comes from another worker
}

func (c accepted) Port() *balance.Port { return &c.port.Port }
func (c accepted) Source() netip.Addr  { return balance.AddrPort(c.socket.RemoteAddr()).Addr() }

func (c accepted) Close() {
	c.socket.Close()
	c.port.listener.count(-1)
}

// loopTarget is a worker of this process as a [balance.Target] and a [balance.Worker].
type loopTarget struct {
	*Worker
	from *acceptLoop
}

func (t loopTarget) Load() int     { return t.load() }
func (t loopTarget) Pending() int  { return t.inbox.Len() }
func (t loopTarget) Stalled() bool { return t.stalled() }
func (loopTarget) Refresh()        {}

func (t loopTarget) Room(accepted) balance.Room {
	if t.hasRoom() {
		return balance.Free
	}
	return balance.Full
}

func (t loopTarget) Send(c accepted, _ time.Duration) {
	t.assigned.Add(1)
	if t.loop == t.from.loop {
		t.admit(c)
	} else if mustWake := t.inbox.Put(c); mustWake {
		t.post(t.admitBatch)
	}
}

// Recall takes one connection at a time, as the worker may recover, or the others fill up.
func (t loopTarget) Recall() {
	balancer := t.from.balancer
	isAvailable := func(other loopTarget) bool { return other.hasRoom() && !other.stalled() }
	for n := t.inbox.Len(); n > 0 && t.stalled() && slices.ContainsFunc(balancer.Targets, isAvailable); n-- {
		if c, ok := t.inbox.Take(); ok {
			t.assigned.Add(-1)
			balancer.Place(c)
		}
	}
}

func (t loopTarget) Survey(ln *Listener, clients int, answer func(balance.State)) bool {
	if t.gone() || t.busy() > balance.LongestSurvey {
		return false
	}
	t.post(func() {
		state := t.state(ln, clients)
		t.from.post(func() { answer(state) })
	})
	return true
}

func (t loopTarget) MakeWay(ln *Listener, clients int) { t.post(func() { t.makeWay(ln, clients) }) }

func (t loopTarget) Offload(to loopTarget, load float64) {
	t.post(func() {
		t.transfer = loopTransfer{source: t, target: to}
		t.loadWatch.Offload(load)
	})
}

// loopTransfer is the [connTransfer] between two workers of this process. A connection goes by way of
// the common acceptLoop, which alone knows that its new worker has not begun to stop.
type loopTransfer struct{ source, target loopTarget }

func (t loopTransfer) reportBusy() {
	a := t.source.from
	a.post(func() { a.coordinator.NoteBusy(t.source) })
}

func (t loopTransfer) send(c *reactor.Conn, unparsed []byte, _ bool) bool {
	w, a := t.source.Worker, t.source.from
	ln := w.cluster.listeners[w.sockets.Listener(c)]
	return w.detach(c, unparsed, func(d driver.Detached) {
		w.admitters[ln.index].leaving++
		w.connections++ // until another has it
		conn := accepted{socket: d.Socket, port: &acceptPort{Port: balance.Port{Addr: ln.Addr()}, listener: ln}, moved: &d}
		if !a.post(func() { t.deliver(conn) }) {
			conn.Close()
			w.countDown(1)
		}
	})
}

// deliver runs on the acceptLoop. A connection that its new worker cannot take is served on by the old one.
func (t loopTransfer) deliver(c accepted) {
	w, a := t.source.Worker, t.source.from
	placed := !a.stopped && a.balancer.PlaceOn(t.target, c)
	heard := w.core.Deliver(seam.Func(func() {
		if !placed {
			w.assigned.Add(1)
			w.admit(c)
		}
		w.countDown(1)
	}))
	if !placed && !heard {
		c.Close()
	}
}
