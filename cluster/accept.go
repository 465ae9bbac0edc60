package cluster

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// stallThreshold is how long a worker may go without polling before it is
// skipped. A saturated but healthy loop takes a few milliseconds a turn.
const stallThreshold = 50 * time.Millisecond

// acceptLoop accepts connections and gives them to workers of its own process. All but post and roomMade run on its loop.
type acceptLoop struct {
	loop    *reactor.Loop
	policy  Policy
	workers []*Worker
	unused  []binding // its ports, until it starts
	started bool      // not the loop's: for whoever starts and stops it
	abandon func()    // cancels its loop; nil if that is a worker's
	ended   chan struct{}

	ports     []*door
	waiting   atomic.Bool // for a connection to close
	first     int         // the door that is offered the next room
	review    *scheduler.Timer
	reviewDue bool
	limitLog  rate.Sometimes
}

type binding struct {
	listener *Listener
	port     driver.Port
}

// door is a port that a acceptLoop accepts from.
type door struct {
	acceptLoop *acceptLoop
	index      int
	listener   *Listener
	acceptor   *acceptor.Acceptor
	turn       int
}

func (c *Cluster) addAcceptLoop(loop *reactor.Loop, workers ...*Worker) {
	d := &acceptLoop{loop: loop, policy: c.cfg.Policy, workers: workers, limitLog: rate.Sometimes{Interval: time.Minute}}
	c.acceptLoops = append(c.acceptLoops, d)
}

func (d *acceptLoop) post(fn func()) bool { return seam.Open(d.loop.Loop).Deliver(seam.Func(fn)) }

// forItself reports whether the acceptLoop's loop is that of its only worker.
func (d *acceptLoop) forItself() bool { return d.workers[0].loop == d.loop }

func (d *acceptLoop) start() (err error) {
	d.review = d.loop.SetTimeout(stallThreshold, d.reviewInboxes)
	d.review.Stop()
	for _, b := range d.unused {
		if err != nil {
			b.port.Close()
			continue
		}
		err = d.open(b)
	}
	return err
}

// open takes over the port, even if it fails.
func (d *acceptLoop) open(b binding) (err error) {
	entry := &door{acceptLoop: d, index: len(d.ports), listener: b.listener}
	if entry.acceptor, err = seam.Open(d.loop).Accept(b.port, entry); err == nil {
		d.ports = append(d.ports, entry)
		d.closeAsAsked()
	}
	return err
}

func (d *acceptLoop) closeAsAsked() {
	for _, entry := range d.ports {
		if entry.listener.closed.Load() {
			entry.acceptor.Close()
		}
	}
}

func (d *acceptLoop) closePorts() {
	for _, entry := range d.ports {
		entry.acceptor.Retire()
	}
}

func (d *acceptLoop) stop() {
	for _, entry := range d.ports {
		entry.acceptor.Sweep()
	}
	d.closePorts()
	// Nothing may be assigned after this, as the workers are about to count what they have.
	d.reclaim()
	d.review.Stop()
}

func (entry *door) HasRoom() bool {
	d, ln := entry.acceptLoop, entry.listener
	if ln.room() == 0 {
		// Look again after raising the flag, or the close that makes room could miss it.
		if d.waiting.Store(true); ln.room() == 0 {
			d.limitLog.Do(func() { ln.logLimit(d.loop) })
			return false
		}
	}
	// Full inboxes mean that a review is due, and that resumes accepting.
	return slices.ContainsFunc(d.workers, (*Worker).hasRoom)
}

func (entry *door) Take(socket driver.Socket) {
	entry.listener.count(1)
	entry.acceptLoop.first = entry.index + 1
	entry.acceptLoop.deal(accepted{socket, entry})
}

func (d *acceptLoop) roomMade() {
	if d.waiting.Load() && d.waiting.Swap(false) {
		d.post(d.resume)
	}
}

// resume lets the ports take turns, or at the total limit a crowd at the first would get all the room.
func (d *acceptLoop) resume() {
	for i := range d.ports {
		d.ports[(d.first+i)%len(d.ports)].acceptor.Resume()
	}
}

func (d *acceptLoop) deal(a accepted) {
	if d.forItself() {
		d.workers[0].assigned.Add(1)
		d.workers[0].admit(a.door.listener, a.socket)
		return
	}
	var source netip.Addr
	if d.policy == SourceHash {
		source = addrPort(a.socket.RemoteAddr()).Addr()
	}
	w, found := pick(d.policy, d.workers, &a.door.turn, source, (*Worker).available)
	if !found {
		w, found = pick(d.policy, d.workers, &a.door.turn, source, (*Worker).hasRoom)
	}
	if !found { // the last one with room has just died
		a.drop()
		return
	}
	w.receive(a)
	d.reviewSoon()
}

func (d *acceptLoop) reviewSoon() {
	if !d.reviewDue {
		d.reviewDue = true
		d.review.Reset(stallThreshold / 5)
	}
}

func (d *acceptLoop) reviewInboxes() {
	d.reviewDue = false
	d.reclaim()
	d.resume()
	if slices.ContainsFunc(d.workers, func(w *Worker) bool { return w.inbox.len() > 0 }) {
		d.reviewSoon()
	}
}

// reclaim moves the connections that wait for a stalled worker to the others.
func (d *acceptLoop) reclaim() {
	for _, w := range d.workers {
		for n := w.inbox.len(); n > 0 && w.stalled() && slices.ContainsFunc(d.workers, (*Worker).available); n-- {
			if a, ok := w.inbox.take(); ok {
				w.assigned.Add(-1)
				d.deal(a)
			}
		}
	}
}
