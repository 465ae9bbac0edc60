package cluster

import (
	"fmt"
	"slices"
	"sync"

	"github.com/rota/rota/internal/ipc/bus"
)

// roster routes letters in a primary, on the goroutines that bring them.
type roster struct {
	desk *desk

	mu   sync.Mutex // held while a broadcast is queued, so that all get them in one order
	byID map[int]bus.Carrier
	all  []bus.Carrier
}

func (r *roster) carry(letter bus.Letter, done func(bus.Answer)) {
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
			done(bus.Nobody(fmt.Sprintf("worker %d is down", letter.To)))
		}
	}
}

func (r *roster) broadcast(letter bus.Letter, done func(bus.Answer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.all
	if resident := bus.Resident(letter.Channel); resident != nil {
		all = append(slices.Clip(all), resident)
	}
	bus.Spread(all, letter, done)
}

// updateRoster gives an ID to the worker that serves, or else to the newest that has it.
func (p *primary) updateRoster() {
	byID, serving := map[int]bus.Carrier{}, map[int]bool{}
	var all []bus.Carrier
	for _, m := range p.members {
		if m.patience == 0 { // nothing may precede its welcome
			continue
		}
		if all = append(all, m.link.Carry); m.state == WorkerServing || !serving[m.id] && !m.doomed {
			byID[m.id], serving[m.id] = m.link.Carry, m.state == WorkerServing
		}
	}
	p.serving.Store(int64(len(p.broker.seats)))
	p.roster.mu.Lock()
	defer p.roster.mu.Unlock()
	p.roster.byID, p.roster.all = byID, all
}
