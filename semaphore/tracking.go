package semaphore

import "github.com/rota/rota/internal/loop/tracking"

// track makes a granted permit a resource of the loop that asked for it. p and resources may be nil.
func (p *Permit) track(resources *tracking.Tracker) {
	if resources == nil || p == nil {
		return
	}
	k := p.gate.keeper
	record := resources.Begin(tracking.Permit, k.cfg.Name) // outside the lock, as it runs hooks
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tracked == nil {
		k.tracked = map[*Permit]*tracking.Record{}
	}
	k.tracked[p] = record
}

// untrack needs the keeper's lock.
func (k *keeper) untrack(p *Permit) {
	if k.tracked != nil {
		k.tracked[p].EndAnywhere()
		delete(k.tracked, p)
	}
}
