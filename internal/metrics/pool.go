package metrics

import (
	"sync"
	"sync/atomic"
	"time"
)

// PoolMeter is shared by the pools of one name. It is safe from any goroutine.
type PoolMeter struct {
	mu    sync.Mutex
	size  int
	cpu   bool
	calls meters[Call]
}

var pools sharedMeters[PoolMeter]

// PoolNamed returns the meter for name, and gives it this description.
func PoolNamed(name string, size int, cpu bool) *PoolMeter {
	m := pools.get(name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.size, m.cpu = size, cpu
	return m
}

// Refuse counts a call that found the queue full.
func (m *PoolMeter) Refuse(call string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls.get(call).Refused++
}

// Passage times one call to a pool. Its steps are Queue, Run (unless it is cancelled first), Return and Resume.
type Passage struct {
	pool   *PoolMeter
	call   *Call
	state  *Occupancy
	since  time.Duration
	queued atomic.Int64 // how long it was queued; 0 while it still is
}

// Queue records that a call has entered the queue.
func (m *PoolMeter) Queue(call string) *Passage {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &Passage{pool: m, call: m.calls.get(call), since: Uptime()}
	p.state = &p.call.Queued
	p.state.enter(p.since)
	return p
}

// Run records that the call has left the queue to run.
func (p *Passage) Run() { p.move(&p.call.Running) }

// Return records that the call has returned, or was cancelled in the queue.
func (p *Passage) Return() { p.move(&p.call.Resuming) }

// Resume records that the loop has taken the result.
func (p *Passage) Resume() { p.move(nil) }

func (p *Passage) move(next *Occupancy) {
	p.pool.mu.Lock()
	defer p.pool.mu.Unlock()
	now := Uptime()
	p.state.leave(now)
	if p.state == &p.call.Queued {
		p.queued.Store(int64(max(now-p.since, 1)))
	}
	p.state = next
	if next != nil {
		next.enter(now)
	}
}

// timeQueued includes a wait that is under way.
func (p *Passage) timeQueued() time.Duration {
	if d := p.queued.Load(); d > 0 {
		return time.Duration(d)
	}
	return Uptime() - p.since
}

// Pools returns the process's, by name.
func Pools() map[string]Pool {
	return readAll(&pools, func(m *PoolMeter) Pool {
		m.mu.Lock()
		defer m.mu.Unlock()
		pool, now := Pool{Size: m.size, CPU: m.cpu, Calls: map[string]Call{}}, Uptime()
		for name, c := range m.calls {
			pool.Calls[name] = Call{c.Queued.read(now), c.Running.read(now), c.Resuming.read(now), c.Refused}
		}
		return pool
	})
}
