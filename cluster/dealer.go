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

// dealer accepts connections and gives them to workers of its own process. All but post and roomMade run on its loop.
type dealer struct {
	loop    *reactor.Loop
	policy  Policy
	workers []*Worker
	unused  []binding // its ports, until it starts
	started bool      // not the loop's: for whoever starts and stops it
	abandon func()    // cancels its loop; nil if that is a worker's
	ended   chan struct{}

	doors     []*door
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

// door is a port that a dealer accepts from.
type door struct {
	dealer   *dealer
	index    int
	listener *Listener
	acceptor *acceptor.Acceptor
	turn     int
}

func (c *Cluster) addDealer(loop *reactor.Loop, workers ...*Worker) {
	d := &dealer{loop: loop, policy: c.cfg.Policy, workers: workers, limitLog: rate.Sometimes{Interval: time.Minute}}
	c.dealers = append(c.dealers, d)
}

func (d *dealer) post(fn func()) bool { return seam.Open(d.loop.Loop).Deliver(seam.Func(fn)) }

// forItself reports whether the dealer's loop is that of its only worker.
func (d *dealer) forItself() bool { return d.workers[0].loop == d.loop }

func (d *dealer) start() (err error) {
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
func (d *dealer) open(b binding) (err error) {
	entry := &door{dealer: d, index: len(d.doors), listener: b.listener}
	if entry.acceptor, err = seam.Open(d.loop).Accept(b.port, entry); err == nil {
		d.doors = append(d.doors, entry)
		d.closeAsAsked()
	}
	return err
}

func (d *dealer) closeAsAsked() {
	for _, entry := range d.doors {
		if entry.listener.closed.Load() {
			entry.acceptor.Close()
		}
	}
}

func (d *dealer) closeDoors() {
	for _, entry := range d.doors {
		entry.acceptor.Retire()
	}
}

func (d *dealer) stop() {
	for _, entry := range d.doors {
		entry.acceptor.Sweep()
	}
	d.closeDoors()
	// Nothing may be dealt after this, as the workers are about to count what they have.
	d.reclaim()
	d.review.Stop()
}

func (entry *door) HasRoom() bool {
	d, ln := entry.dealer, entry.listener
	if ln.room() == 0 {
		// Look again after raising the flag, or the close that makes room could miss it.
		if d.waiting.Store(true); ln.room() == 0 {
			d.limitLog.Do(func() { ln.warnOfLimit(d.loop) })
			return false
		}
	}
	// Full inboxes mean that a review is due, and that resumes accepting.
	return slices.ContainsFunc(d.workers, (*Worker).hasRoom)
}

func (entry *door) Take(socket driver.Socket) {
	entry.listener.count(1)
	entry.dealer.first = entry.index + 1
	entry.dealer.deal(arrival{socket, entry})
}

func (d *dealer) roomMade() {
	if d.waiting.Load() && d.waiting.Swap(false) {
		d.post(d.resume)
	}
}

// resume lets the doors take turns, or at the total limit a crowd at the first would get all the room.
func (d *dealer) resume() {
	for i := range d.doors {
		d.doors[(d.first+i)%len(d.doors)].acceptor.Resume()
	}
}

func (d *dealer) deal(a arrival) {
	if d.forItself() {
		d.workers[0].dealt.Add(1)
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
				w.dealt.Add(-1)
				d.deal(a)
			}
		}
	}
}
