package cluster

import (
	"fmt"
	"slices"
	"sync"

	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
)

// roster routes letters in a primary, on the goroutines that bring them.
type roster struct {
	desk *desk

	mu   sync.Mutex // held while a broadcast is queued, so that all get them in one order
	byID map[int]bus.Handler
	all  []bus.Handler
}

func (r *roster) carry(letter bus.Message, done func(bus.Reply)) {
	switch letter.To {
	case bus.Primary:
		r.desk.takeOrPass(letter, done)
	case bus.Everyone:
		r.broadcast(letter, done)
	default:
		r.mu.Lock()
		carry := r.byID[letter.To]
		if r.mu.Unlock(); carry != nil { // a loss is logged, and the program's logger may publish
			carry(letter, done)
		} else {
			done(bus.NoRecipient(fmt.Sprintf("worker %d is down", letter.To)))
		}
	}
}

func (r *roster) broadcast(letter bus.Message, done func(bus.Reply)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.all
	if resident := process.Self.Bus.LocalHandler(letter.Channel); resident != nil {
		all = append(slices.Clip(all), resident)
	}
	bus.Broadcast(all, letter, done)
}

// updateRoster gives an ID to the worker that serves, or else to the newest that has it.
func (p *primary) updateRoster() {
	byID, serving := map[int]bus.Handler{}, map[int]bool{}
	var all []bus.Handler
	for _, m := range p.members {
		if m.patience == 0 { // nothing may precede its welcome
			continue
		}
		if all = append(all, m.link.Forward); m.state == WorkerServing || !serving[m.id] && !m.doomed {
			byID[m.id], serving[m.id] = m.link.Forward, m.state == WorkerServing
		}
	}
	p.serving.Store(int64(len(p.broker.seats)))
	p.roster.mu.Lock()
	defer p.roster.mu.Unlock()
	p.roster.byID, p.roster.all = byID, all
}
