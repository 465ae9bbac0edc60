package cluster

import (
	"net"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/cluster/internal/movestate"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// reportDelay gathers the closes of a busy worker into one report.
const reportDelay = 5 * time.Millisecond

// primaryChannel is a worker process's end of the channel. It is loop-only.
type primaryChannel struct {
	worker         *Worker
	link           *workerlink.Link
	importer       driver.Importer
	channel        *fdpass.Channel
	flushing       map[*reactor.Conn]time.Duration // about to be sent, since then on the loop's clock
	atPrimary      int                             // see [fdpass.Report]
	saved          []fdpass.Socket                 // these await the next barrier
	behindBarriers int                             // those, and the ones that await its answer

	room      []int // as last reported
	report    *scheduler.Timer
	reportDue bool
	limitLog  rate.Sometimes
}

func newPrimaryChannel(w *Worker, link *workerlink.Link, importer driver.Importer, fd int) (_ *primaryChannel, err error) {
	pc := &primaryChannel{
		worker: w, link: link, importer: importer, flushing: map[*reactor.Conn]time.Duration{},
		room: make([]int, len(w.cluster.listeners)), limitLog: rate.Sometimes{Interval: time.Minute},
	}
	pc.report = w.loop.SetTimeout(reportDelay, func() { pc.channel.Report() })
	pc.report.Stop()
	pc.channel, err = fdpass.New(w.loop, fd, pc)
	return pc, err
}

func (pc *primaryChannel) admitWaiting() { pc.channel.Receive() }

func (pc *primaryChannel) reportSoon() {
	if pc.worker.drainRequested && pc.worker.load() == 0 {
		pc.channel.Report() // now, as OnStop may block, which is no hang
		return
	}
	if pc.reportDue {
		return
	}
	pc.reportDue = true
	if slices.Contains(pc.room, 0) {
		pc.report.Reset(0) // clients may be waiting for this
	} else {
		pc.report.Reset(reportDelay)
	}
}

func (pc *primaryChannel) Report() fdpass.Report {
	pc.report.Stop()
	pc.reportDue = false
	for i, ln := range pc.worker.cluster.listeners {
		pc.room[i] = ln.room()
		if ln.closed.Load() {
			pc.room[i] = 0
		} else if pc.room[i] == 0 && ln.serveUDP == nil {
			pc.limitLog.Do(func() { ln.logLimit(pc.worker.loop) })
		}
	}
	return fdpass.Report{Connections: pc.worker.load(), Room: pc.room, Closed: max(pc.worker.closedRetiring, 0), Declined: pc.worker.declined}
}

func (pc *primaryChannel) Reserve(p fdpass.Socket) bool {
	w, listeners := pc.worker, pc.worker.cluster.listeners
	if p.Listener >= len(listeners) || w.dispatcher.Closed() {
		return false
	}
	switch ln := listeners[p.Listener]; {
	case p.Kind == fdpass.Listening, p.Kind == fdpass.Datagrams:
		return !w.drainRequested
	case ln.room() == 0 || ln.closed.Load():
		return false
	case p.Kind == fdpass.Accepted, p.Kind == fdpass.Moved && ln.reopen != nil:
		pc.count(ln)
		return true
	default:
		return false
	}
}

func (pc *primaryChannel) count(ln *Listener) {
	ln.count(1)
	pc.worker.assigned.Add(1)
	pc.worker.connections++
}

func (pc *primaryChannel) Take(p fdpass.Socket) {
	w, ln := pc.worker, pc.worker.cluster.listeners[p.Listener]
	if p.Kind == fdpass.Listening {
		pc.listen(ln, p.FD)
		return
	}
	if p.Kind == fdpass.Datagrams {
		pc.borrowUDP(ln, p)
		return
	}
	socket, err := pc.importer.ImportSocket(p.FD, p.Remote)
	if err != nil {
		w.loop.Logger().Debug("a connection was lost on its way to a worker", "error", err)
		clear(p.State)
		w.release(ln)
		return
	}
	if p.Kind == fdpass.Accepted {
		entry := &w.admitters[ln.index]
		entry.admit(socket, entry.open)
		return
	}
	a, err := pc.unpack(socket, p)
	if err != nil {
		w.noteDeclined(net.TCPAddrFromAddrPort(p.Remote), err)
		w.release(ln)
		return
	}
	w.readmit(ln, a)
}

// unpack closes socket if it fails.
func (pc *primaryChannel) unpack(socket driver.Socket, p fdpass.Socket) (a arrival, _ error) {
	state, err := movestate.Decode(p.State)
	if err != nil {
		clear(p.State)
		socket.Close()
		return a, err
	}
	a = arrival{protocol: state.Protocol, state: state.Handler, rebalanced: p.Rebalanced}
	a.Unread, a.Unsent, a.ReadTimeout = state.Unread, state.Unsent, state.ReadTimeout
	if state.Local.IsValid() {
		a.Local, a.Remote = net.TCPAddrFromAddrPort(state.Local), net.TCPAddrFromAddrPort(p.Remote)
	} else if local, isUnix := pc.worker.cluster.listeners[p.Listener].Addr().(*net.UnixAddr); isUnix && p.Remote.IsValid() {
		a.Local, a.Remote = local, net.TCPAddrFromAddrPort(p.Remote) // only a proxy can have given a Unix socket's peer an IP address
	}
	a.Socket, err = pc.worker.sockets.ImportTLS(socket, state.TLS)
	return a, err
}

func (pc *primaryChannel) listen(ln *Listener, fd int) {
	port, err := pc.importer.ImportPort(fd)
	if err == nil {
		err = pc.worker.cluster.acceptLoops[0].open(binding{ln, port})
	}
	if err != nil {
		pc.worker.loop.Logger().Error("cannot accept connections", "address", ln.address, "error", err)
	}
}

// congested counts every connection between here and its new worker. Nobody serves those, so few should be on their way at once.
func (pc *primaryChannel) congested() bool {
	const mostOnTheirWay = 64
	room := mostOnTheirWay - pc.behindBarriers - pc.channel.Load() - pc.atPrimary
	if room <= 0 || !pc.channel.HasRoom() {
		return true
	}
	for c, since := range pc.flushing {
		if len(pc.flushing) < room {
			break
		}
		// One whose client is slow to read keeps nobody else waiting, and one that failed is never sent.
		if c.Buffered() > 0 || pc.worker.sockets.Closed(c) && pc.worker.core.Now()-since > migrationStep {
			delete(pc.flushing, c)
		}
	}
	return len(pc.flushing) >= room
}

func (pc *primaryChannel) reportBusy() { pc.link.Offer(workerlink.Message{Busy: true}) }

// answer tells the primary of the worker's load and, if clients wait, of the connections that would make way.
func (pc *primaryChannel) answer(survey *workerlink.Waiting) {
	state := pc.worker.state(pc.listenerAt(survey.Listener), survey.Clients)
	pc.link.Send(workerlink.Message{State: &workerlink.State{At: state.At, Busy: state.Busy, Idle: state.Idle}})
}

func (pc *primaryChannel) listenerAt(i int) *Listener {
	if listeners := pc.worker.cluster.listeners; i >= 0 && i < len(listeners) {
		return listeners[i]
	}
	return nil
}

func (pc *primaryChannel) send(c *reactor.Conn, unparsed []byte, rebalanced bool) bool {
	w := pc.worker
	if pc.congested() || !w.sockets.CanDetach(c) || !w.sockets.CanExport(c) || len(unparsed)+c.Buffered() > drain.MaxBuffered {
		return false
	}
	p := fdpass.Socket{Kind: fdpass.Moved, Listener: w.sockets.Listener(c), Rebalanced: rebalanced}
	state := movestate.State{Protocol: w.cluster.listeners[p.Listener].protocol}
	if h, stateful := c.Handler().(drain.Stateful); stateful {
		if !h.CanSave() {
			return false
		}
		var err error
		if state.Handler, err = h.Save(); err != nil {
			w.noteFailedMove("closing a connection that could not be saved", c.RemoteAddr(), err)
			w.notifySoon(c)
			return false
		}
	}
	detaching := w.detach(c, unparsed, func(d driver.Detached) {
		delete(pc.flushing, c)
		if err := pc.pack(&p, state, d); err != nil {
			w.noteFailedMove("a connection was lost on its way from a worker", d.Remote, err)
			return
		}
		w.connections++ // until the primary has it
		if w.migrations != nil {
			w.closedRetiring-- // its release follows
		}
		pc.sendAfterBarrier(p)
	})
	if detaching {
		pc.flushing[c] = w.core.Now()
	}
	return detaching
}

// pack takes over d's socket, even if it fails.
func (pc *primaryChannel) pack(p *fdpass.Socket, state movestate.State, d driver.Detached) error {
	socket, keys, err := pc.worker.sockets.ExportTLS(d.Socket)
	defer clear(keys)
	if err != nil {
		socket.Close()
		return err
	}
	if p.FD, err = driver.Export(socket); err != nil {
		return err
	}
	state.Unread, state.Unsent, state.ReadTimeout, state.Local, state.TLS = d.Unread, d.Unsent, d.ReadTimeout, balance.AddrPort(d.Local), keys
	p.Remote, p.Secret, p.State = balance.AddrPort(d.Remote), keys != nil, state.Encode()
	return nil
}

// sendAfterBarrier waits until the primary has passed on all that this process has published or sent
// so far. Otherwise what the connection publishes from its new worker could overtake that.
func (pc *primaryChannel) sendAfterBarrier(p fdpass.Socket) {
	pc.behindBarriers++
	pc.saved = append(pc.saved, p)
	if len(pc.saved) == 1 {
		pc.worker.pend(pc.sendBarrier)
	}
}

func (pc *primaryChannel) sendBarrier() {
	sockets := pc.saved
	pc.saved = nil
	pc.worker.cluster.afterPublished(func() {
		pc.worker.post(func() {
			pc.behindBarriers -= len(sockets)
			for _, p := range sockets {
				pc.channel.Send(p)
			}
		})
	})
}

func (pc *primaryChannel) Acknowledged(taken []fdpass.Socket, r fdpass.Report) {
	pc.atPrimary = r.Connections
	pc.worker.countDown(len(taken))
	for _, m := range pc.worker.migrations {
		m.moveSome()
	}
}

// Returned serves on a connection that the primary has no place for.
func (pc *primaryChannel) Returned(p fdpass.Socket) {
	if pc.worker.core.Stopped() != nil {
		p.Close()
		return
	}
	pc.count(pc.worker.cluster.listeners[p.Listener])
	pc.Take(p)
	pc.worker.countDown(1)
}

// Lost follows the end of the primary, which may have passed the connection on.
func (pc *primaryChannel) Lost(p fdpass.Socket) {
	p.Close()
	pc.worker.countDown(1)
}

func (*primaryChannel) Resumed() {}
