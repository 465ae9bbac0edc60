package primary

import (
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/cluster/internal/fdpass"
	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// queuedConn is a connection that the primary holds, as a [balance.Conn].
type queuedConn struct {
	fdpass.Socket
	port *port
}

func (c queuedConn) Port() *balance.Port { return &c.port.Port }
func (c queuedConn) Source() netip.Addr  { return c.Remote.Addr() }

func (c queuedConn) Close() {
	if leftRetiring(c.Socket) {
		c.port.set.moves.noteLost(1)
		c.port.set.noteMoveEnded(1)
	}
	c.Socket.Close()
}

func leftRetiring(s fdpass.Socket) bool { return s.Kind == fdpass.Moved && !s.Rebalanced }

// noteMoveEnded tells the workers that retire that they can send more.
func (s *portSet) noteMoveEnded(n int) {
	s.moving -= n
	for _, w := range s.retiring {
		w.channel.Report()
	}
}

// noteLost is for connections that were counted as moved, and then closed after all.
func (m *Moves) noteLost(n int) { m.Moved, m.Closed = m.Moved-n, m.Closed+n }

// workerChannel is the primary's end of the channel that passes sockets to and from
// one worker process. It is a [balance.Target], a [balance.Worker] and an [fdpass.Handler], and loop-only.
type workerChannel struct {
	set       *portSet
	id        int
	channel   *fdpass.Channel
	link      *workerlink.Link // nil until the process has started
	workerEnd int              // kept open to take back what the worker has not read

	// These are indexed by the worker's own numbers for its listeners.
	ports  []*port
	moves  []string // see [workerlink.Listener]
	report fdpass.Report

	hasNumbers bool // see [messageRouter.sendNumbers]
	suspect    bool // it was stalled, and has not been heard from since
	reserved   int  // migrating connections that Take has yet to see

	surveys   list.Ring[func(balance.State)] // those that it has yet to answer
	offloadTo *workerChannel                 // where its rebalanced connections go
}

// newWorkerChannel returns a channel that gets no connections until it is enabled.
func newWorkerChannel(set *portSet, id int) (*workerChannel, error) {
	ends, err := fdpass.Pair()
	if err != nil {
		return nil, err
	}
	w := &workerChannel{set: set, id: id, workerEnd: ends[1]}
	if w.channel, err = fdpass.New(set.loop, ends[0], w); err != nil {
		unix.Close(w.workerEnd)
		return nil, err
	}
	return w, nil
}

// enable makes the worker a target for connections.
func (w *workerChannel) enable() {
	w.channel.Receive() // its first report
	b := w.set.balancer
	b.Targets = append(b.Targets, w)
	slices.SortStableFunc(b.Targets, func(x, y *workerChannel) int { return x.id - y.id })
	w.set.reassignSoon()
}

// disable undoes enable, and takes back what the worker has not seen.
func (w *workerChannel) disable() {
	b := w.set.balancer
	if i := slices.Index(b.Targets, w); i >= 0 {
		b.Targets = slices.Delete(b.Targets, i, i+1)
		w.channel.Recall(w.workerEnd)
		w.set.reassignSoon()
	}
}

// retire tells the worker to drain, and which listeners' connections another worker can carry on.
func (w *workerChannel) retire() {
	order := &workerlink.Retire{}
	for i, p := range w.ports {
		order.Movable = append(order.Movable, slices.ContainsFunc(w.set.balancer.Targets, func(other *workerChannel) bool {
			return other.takes(p, fdpass.Moved) && other.moves[other.listener(p)] == w.moves[i]
		}))
	}
	w.set.retiring = append(w.set.retiring, w)
	w.link.Send(workerlink.Message{Retire: order})
}

// close follows the worker's exit. Whatever it did not acknowledge goes to other workers.
func (w *workerChannel) close() {
	w.disable()
	w.offloadTo = nil
	w.channel.Close()
	w.takeBackUDP()
	if i := slices.Index(w.set.retiring, w); i >= 0 {
		w.set.retiring = slices.Delete(w.set.retiring, i, i+1)
		w.set.moves.Closed += w.report.Connections
	}
	unix.Close(w.workerEnd)
	w.set.balancer.Advance()
}

// listener returns the worker's number for p, or -1.
func (w *workerChannel) listener(p *port) int { return slices.Index(w.ports, p) }

// allowance returns how many more such connections the worker's limits allow.
func (w *workerChannel) allowance(p *port, kind fdpass.Kind) int {
	if !w.takes(p, kind) || len(w.report.Room) < len(w.ports) {
		return 0
	}
	return max(w.report.Room[w.listener(p)]-w.Pending(), 0)
}

func (w *workerChannel) takes(p *port, kind fdpass.Kind) bool {
	i := w.listener(p)
	return i >= 0 && (kind != fdpass.Moved || w.moves[i] != "")
}

func (w *workerChannel) ID() int      { return w.id }
func (w *workerChannel) Load() int    { return w.report.Connections + w.Pending() }
func (w *workerChannel) Pending() int { return w.channel.Load() }
func (w *workerChannel) Refresh()     { w.channel.Receive() }

func (w *workerChannel) Stalled() bool {
	return w.suspect || w.channel.OldestUnacked() > balance.StallThreshold
}

func (w *workerChannel) Room(c queuedConn) balance.Room {
	switch {
	case w.allowance(c.port, c.Kind) == 0:
		return balance.Full
	case !w.channel.HasRoom():
		return balance.Congested
	default:
		return balance.Free
	}
}

func (w *workerChannel) Send(c queuedConn, waited time.Duration) {
	c.Listener, c.Queued = w.listener(c.port), waited
	w.channel.Send(c.Socket)
}

func (w *workerChannel) Recall() {
	w.suspect = true
	w.channel.Recall(w.workerEnd)
}

func (w *workerChannel) Reserve(s fdpass.Socket) bool {
	if s.Kind != fdpass.Moved || s.Listener >= len(w.ports) || w.ports[s.Listener].roomForMigration() <= w.reserved {
		return false
	}
	w.reserved++
	return true
}

func (w *workerChannel) Take(s fdpass.Socket) {
	w.reserved--
	if leftRetiring(s) {
		w.set.moves.Moved++
		w.set.moving++
	}
	b, c := w.set.balancer, queuedConn{s, w.ports[s.Listener]}
	placed := s.Rebalanced && slices.Contains(b.Targets, w.offloadTo) && b.PlaceOn(w.offloadTo, c)
	if !placed {
		b.Place(c)
	}
}

func (w *workerChannel) Report() fdpass.Report {
	if !slices.Contains(w.set.retiring, w) {
		return fdpass.Report{}
	}
	return fdpass.Report{Connections: (w.set.moving + w.reserved) / max(len(w.set.balancer.Targets), 1)}
}

func (w *workerChannel) Resumed() { w.set.balancer.Advance() }

func (w *workerChannel) Acknowledged(taken []fdpass.Socket, r fdpass.Report) {
	moved := 0
	for _, s := range taken {
		if leftRetiring(s) {
			moved++
		}
		if s.Kind == fdpass.Datagrams {
			w.noteUDPArrived(s)
		}
	}
	if moved > 0 {
		w.set.noteMoveEnded(moved)
	}
	w.set.moves.Closed += r.Closed - w.report.Closed
	w.set.moves.noteLost(r.Declined - w.report.Declined)
	w.report, w.suspect = r, false
	w.set.balancer.Advance()
}

func (w *workerChannel) Lost(s fdpass.Socket) { queuedConn{s, w.ports[s.Listener]}.Close() }

func (w *workerChannel) Returned(s fdpass.Socket) {
	if s.Kind == fdpass.Datagrams {
		w.noteUDPDeclined(s)
		return
	}
	port := w.ports[s.Listener]
	if s.Kind != fdpass.Listening {
		w.set.balancer.Enqueue(queuedConn{s, port}, s.Queued)
		return
	}
	unix.Close(s.FD)
	for _, socket := range port.sockets {
		if socket.lentTo == w {
			socket.lentTo = nil
		}
	}
	w.set.reassignLater()
}

// Survey gives up on a worker that leaves many unanswered: it is stuck, or of a release that does not know them.
func (w *workerChannel) Survey(p *port, clients int, answer func(balance.State)) bool {
	const mostUnanswered = 8
	if w.surveys.Len() >= mostUnanswered || p != nil && w.listener(p) < 0 {
		return false
	}
	w.surveys.Push(answer)
	w.link.Send(workerlink.Message{Survey: &workerlink.Waiting{Listener: w.listener(p), Clients: clients}})
	return true
}

func (w *workerChannel) noteState(s *workerlink.State) {
	if w.surveys.Len() > 0 {
		w.surveys.Pop()(balance.State{Reading: balance.Reading{At: s.At, Busy: s.Busy}, Idle: s.Idle})
	}
}

func (w *workerChannel) MakeWay(p *port, clients int) {
	w.link.Send(workerlink.Message{MakeWay: &workerlink.Waiting{Listener: w.listener(p), Clients: clients}})
}

func (w *workerChannel) Offload(to *workerChannel, load float64) {
	if slices.ContainsFunc(w.ports, func(p *port) bool { return to.allowance(p, fdpass.Moved) > 0 }) {
		w.offloadTo = to
		w.link.Send(workerlink.Message{Offload: &workerlink.Offload{Load: load}})
	}
}
