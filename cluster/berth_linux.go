package cluster

import (
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// reportDelay gathers the closes of a busy worker into one report.
const reportDelay = 5 * time.Millisecond

// ferryBerth is a worker process's end of the ferry. It is loop-only.
type ferryBerth struct {
	worker   *Worker
	importer driver.Importer
	ferry    *fdpass.Ferry
	flushing map[*reactor.Conn]struct{} // about to be sent

	room      []int // as last reported
	report    *scheduler.Timer
	reportDue bool
	limitLog  rate.Sometimes
}

func newFerryBerth(w *Worker, importer driver.Importer, fd int) (_ *ferryBerth, err error) {
	b := &ferryBerth{
		worker: w, importer: importer, flushing: map[*reactor.Conn]struct{}{},
		room: make([]int, len(w.cluster.listeners)), limitLog: rate.Sometimes{Interval: time.Minute},
	}
	b.report = w.loop.SetTimeout(reportDelay, func() { b.ferry.Report() })
	b.report.Stop()
	b.ferry, err = fdpass.New(w.loop, fd, b)
	return b, err
}

func (b *ferryBerth) admitWaiting() { b.ferry.Receive() }

func (b *ferryBerth) reportSoon() {
	if b.worker.told && b.worker.load() == 0 {
		b.ferry.Report() // now, as OnStop may block, which is no hang
		return
	}
	if b.reportDue {
		return
	}
	if b.reportDue = true; slices.Contains(b.room, 0) {
		b.report.Reset(0) // clients may be waiting for this
	} else {
		b.report.Reset(reportDelay)
	}
}

func (b *ferryBerth) Report() fdpass.Report {
	b.report.Stop()
	b.reportDue = false
	for i, ln := range b.worker.cluster.listeners {
		if b.room[i] = ln.room(); ln.closed.Load() {
			b.room[i] = 0
		} else if b.room[i] == 0 {
			b.limitLog.Do(func() { ln.warnOfLimit(b.worker.loop) })
		}
	}
	return fdpass.Report{Connections: b.worker.load(), Room: b.room}
}

func (b *ferryBerth) Reserve(p fdpass.Parcel) bool {
	w, listeners := b.worker, b.worker.cluster.listeners
	if p.Listener >= len(listeners) || w.desk.closed {
		return false
	}
	switch ln := listeners[p.Listener]; {
	case p.Kind == fdpass.Listening:
		return !w.told
	case ln.room() == 0 || ln.closed.Load():
		return false
	case p.Kind == fdpass.Accepted, p.Kind == fdpass.Moved && ln.reopen != nil:
		b.count(ln)
		return true
	default:
		return false
	}
}

func (b *ferryBerth) count(ln *Listener) {
	ln.count(1)
	b.worker.dealt.Add(1)
	b.worker.connections++
}

func (b *ferryBerth) Take(p fdpass.Parcel) {
	w, ln := b.worker, b.worker.cluster.listeners[p.Listener]
	if p.Kind == fdpass.Listening {
		b.listen(ln, p.FD)
		return
	}
	socket, err := b.importer.ImportSocket(p.FD, p.Remote)
	if err != nil {
		w.loop.Logger().Debug("a connection was lost on its way to a worker", "error", err)
		w.release(ln)
		return
	}
	entry := &w.entrances[ln.index]
	if p.Kind == fdpass.Accepted {
		entry.admit(socket, entry.open)
		return
	}
	entry.admit(socket, func(c *reactor.Conn) reactor.Handler {
		if p.Local.IsValid() {
			seam.Open(w.loop).Relay(c, net.TCPAddrFromAddrPort(p.Local), net.TCPAddrFromAddrPort(p.Remote))
		}
		w.welcomeLate(c)
		c.SetHandler(ln.reopen(w, c))
		// The timeout comes last, as the handler takes these bytes for the start of a message.
		if seam.Open(w.loop).Replay(c, p.Unread); p.ReadTimeout > 0 {
			c.SetReadTimeout(p.ReadTimeout)
		}
		return nil
	})
}

func (b *ferryBerth) listen(ln *Listener, fd int) {
	port, err := b.importer.ImportPort(fd)
	if err == nil {
		err = b.worker.cluster.dealers[0].open(binding{ln, port})
	}
	if err != nil {
		b.worker.loop.Logger().Error("cannot accept connections", "address", ln.address, "error", err)
	}
}

func (b *ferryBerth) crowded() bool {
	const mostFlushing = 256
	for c := range b.flushing {
		if len(b.flushing) < mostFlushing {
			break
		}
		// One whose client is slow to read keeps nobody else waiting, and one that failed is never sent.
		if c.Buffered() > 0 || seam.Open(b.worker.loop).Closed(c) {
			delete(b.flushing, c)
		}
	}
	return !b.ferry.HasRoom() || len(b.flushing) >= mostFlushing
}

func (b *ferryBerth) send(c *reactor.Conn, unparsed []byte) bool {
	w, conns := b.worker, seam.Open(b.worker.loop)
	if len(unparsed) > fdpass.MaxUnread || b.crowded() {
		return false
	}
	p := fdpass.Parcel{Kind: fdpass.Moved, Listener: conns.Listener(c), Unread: slices.Clone(unparsed)}
	detaching := conns.Detach(c, func(d seam.Detached) {
		delete(b.flushing, c)
		if p.FD, p.Unread = d.FD, append(p.Unread, d.Unread...); len(d.Unread) == 0 {
			p.ReadTimeout = d.ReadTimeout // bytes that no handler has seen may have ended that wait
		}
		p.Local, p.Remote = addrPort(d.Local), addrPort(d.Remote)
		w.connections++ // until the primary has it
		b.ferry.Send(p)
	})
	if detaching {
		b.flushing[c] = struct{}{}
	}
	return detaching
}

func (b *ferryBerth) Settled(taken int, _ fdpass.Report) {
	b.worker.countDown(taken)
	for _, e := range b.worker.exoduses {
		e.moveSome()
	}
}

// Returned serves on a connection that the primary has no place for.
func (b *ferryBerth) Returned(p fdpass.Parcel) {
	if seam.Open(b.worker.loop.Loop).Stopped() != nil {
		unix.Close(p.FD)
		return
	}
	b.count(b.worker.cluster.listeners[p.Listener])
	b.Take(p)
	b.worker.countDown(1)
}

func (*ferryBerth) Resumed() {}
