package primary

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/topiclog"
)

// messageRouter routes messages between the processes, on the goroutines that read their links.
type messageRouter struct {
	toPrimary bus.Handler
	epoch     uint64 // of the numbers

	mu          sync.Mutex // held while a broadcast is queued, so that all get them in one order
	byID        map[int]bus.Handler
	all         []bus.Handler
	sequences   map[string]*sequence // by channel
	draining    bool                 // some worker is
	movingUntil time.Time            // the last of its connections may be on its way
}

func newMessageRouter(toPrimary bus.Handler) messageRouter {
	return messageRouter{toPrimary: toPrimary, epoch: topiclog.NewEpoch(), sequences: map[string]*sequence{}}
}

// Route is the [bus.Handler] that forwards a message to its recipients.
func (p *Primary) Route(msg bus.Message, done func(bus.Reply)) {
	r := &p.router
	switch {
	case msg.Read != nil:
		r.readHistory(msg, done)
	case msg.To == bus.Primary:
		r.toPrimary(msg, done)
	case msg.To == bus.Everyone:
		r.broadcast(msg, done)
	default:
		r.mu.Lock()
		route := r.byID[msg.To]
		r.mu.Unlock()
		if route != nil { // a loss is logged, and the program's logger may publish
			route(msg, done)
		} else {
			done(bus.NoRecipient(fmt.Sprintf("worker %d is down", msg.To)))
		}
	}
}

func (r *messageRouter) broadcast(msg bus.Message, done func(bus.Reply)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	msg.Moving = r.draining || time.Now().Before(r.movingUntil)
	if msg.Numbered {
		r.number(&msg)
		reply := done
		done = func(bus.Reply) { reply(bus.Reply{Epoch: msg.Epoch, Number: msg.Number}) }
	}
	all := r.all
	if local := process.Self.Bus.LocalHandler(msg.Channel); local != nil {
		all = append(slices.Clip(all), local)
	}
	bus.Broadcast(all, msg, done)
}

// updateRoutes gives an ID to the worker that serves, or else to the newest that has it.
func (p *Primary) updateRoutes() {
	byID, serving := map[int]bus.Handler{}, map[int]bool{}
	var all []bus.Handler
	for _, m := range p.workers {
		if m.stopTimeout == 0 { // nothing may precede its welcome
			continue
		}
		all = append(all, m.link.Forward)
		if m.state == Serving || !serving[m.id] && !m.killScheduled {
			byID[m.id], serving[m.id] = m.link.Forward, m.state == Serving
		}
	}
	p.serving.Store(int64(len(p.portSet.balancer.Targets)))
	r := &p.router
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID, r.all = byID, all
	if r.draining {
		r.movingUntil = time.Now().Add(p.cfg.QueueTimeout + time.Second)
	}
	r.draining = slices.ContainsFunc(p.workers, func(m *workerProc) bool { return m.state == Draining })
	for _, m := range p.workers {
		if m.stopTimeout > 0 && !m.channel.hasNumbers {
			m.channel.hasNumbers = true
			r.sendNumbers(m.link.Forward)
		}
	}
}
