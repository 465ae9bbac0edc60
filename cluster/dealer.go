package cluster

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// stallThreshold is how long a worker may go without polling before it is
// skipped. A saturated but healthy loop takes a few milliseconds a turn.
const stallThreshold = 50 * time.Millisecond

// dealer accepts connections and gives them to workers. All but roomMade runs on its loop.
type dealer struct {
	loop      *reactor.Loop
	workers   []*Worker
	listeners []*Listener
	abandon   func() // cancels its loop; nil if that is a worker's
	ended     chan struct{}

	dealing   atomic.Bool
	waiting   atomic.Bool // for a connection to close
	first     int         // the listener that is offered the next room
	review    *scheduler.Timer
	reviewDue bool
	limitLog  rate.Sometimes
}

func (d *dealer) start(ports []driver.Port) (err error) {
	d.limitLog.Interval = time.Minute
	d.review = d.loop.SetTimeout(stallThreshold, d.reviewInboxes)
	d.review.Stop()
	d.dealing.Store(true)
	for i, ln := range d.listeners {
		if err != nil {
			ports[i].Close()
			continue
		}
		ln.acceptor, err = seam.Open(d.loop).Accept(ports[i], (*listenerTaker)(ln))
		ln.closeIfAsked()
	}
	return err
}

func (d *dealer) stop() {
	for _, ln := range d.listeners {
		if ln.acceptor != nil {
			ln.acceptor.Sweep()
			ln.acceptor.Close()
		}
	}
	// Nothing may be dealt after this, as the workers are about to count what they have.
	d.reclaim()
	d.review.Stop()
}

func (d *dealer) hasRoom(ln *Listener) bool {
	if ln.atLimit() {
		// Look again after raising the flag, or the close that makes room could miss it.
		if d.waiting.Store(true); ln.atLimit() {
			d.limitLog.Do(func() {
				d.loop.Logger().Warn("at the connection limit; new clients wait", "address", ln.Addr().String(), "connections", ln.Connections())
			})
			return false
		}
	}
	// Full inboxes mean that a review is due, and that resumes accepting.
	return slices.ContainsFunc(d.workers, (*Worker).hasRoom)
}

// roomMade is safe from any goroutine.
func (d *dealer) roomMade() {
	if d.waiting.Load() && d.waiting.Swap(false) {
		seam.Open(d.loop.Loop).Deliver(seam.Func(d.resume))
	}
}

// resume lets the listeners take turns, or at the total limit a crowd at the first would get all the room.
func (d *dealer) resume() {
	for i := range d.listeners {
		if ln := d.listeners[(d.first+i)%len(d.listeners)]; ln.acceptor != nil {
			ln.acceptor.Resume()
		}
	}
}

func (d *dealer) deal(a arrival) {
	if only := d.workers[0]; only.loop == d.loop {
		only.admit(a)
		return
	}
	w := d.nextWorker(a.listener, (*Worker).available)
	if w == nil {
		w = d.nextWorker(a.listener, (*Worker).hasRoom)
	}
	if w == nil { // the last one with room has just died
		a.drop()
		return
	}
	w.receive(a)
	d.reviewSoon()
}

// nextWorker keeps a rotation for each listener, or a client that alternates
// between two of them would put each on every other worker.
func (d *dealer) nextWorker(ln *Listener, suits func(*Worker) bool) *Worker {
	for range d.workers {
		w := d.workers[ln.next]
		if ln.next = (ln.next + 1) % len(d.workers); suits(w) {
			return w
		}
	}
	return nil
}

func (d *dealer) reviewSoon() {
	if !d.reviewDue {
		d.reviewDue = true
		d.review.Reset(stallThreshold / 5)
	}
}

func (d *dealer) reviewInboxes() {
	d.reviewDue = false
	d.reclaim()
	d.resume()
	if slices.ContainsFunc(d.workers, func(w *Worker) bool { return w.inbox.len() > 0 }) {
		d.reviewSoon()
	}
}

// reclaim moves the connections that wait for a stalled worker to the others.
func (d *dealer) reclaim() {
	for _, w := range d.workers {
		for n := w.inbox.len(); n > 0 && w.stalled() && slices.ContainsFunc(d.workers, (*Worker).available); n-- {
			if a, ok := w.inbox.take(); ok {
				d.deal(a)
			}
		}
	}
}
