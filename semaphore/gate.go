package semaphore

// Every change to a claim happens under one lock, and a claim is decided once.
// So when a grant races a cancel or a timeout, whichever takes the lock second
// finds the other's result, and a cancel that finds a grant gives it back.

import (
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/metrics"
)

// Stats is a semaphore's state at one moment. For a [Keyed], Limit is that of
// each key, and the rest are totals.
type Stats struct {
	// Limit is the weight that may be held.
	Limit int
	// InUse is the weight that is held. It can pass a limit that was lowered.
	InUse int
	// Waiting is the number of waiters.
	Waiting int
}

// keeper holds the lock and the rules of one gate, or of one for each key.
type keeper struct {
	mu             sync.Mutex
	cfg            Config
	closed         bool
	inUse, waiting int
	review         func() // calls review on each of its gates
	meter          *metrics.SemaphoreMeter
	name           string
	tracked        map[*Permit]*tracking.Record // those held for tracked loops
}

func (k *keeper) measureAs(name string) {
	k.name, k.meter = name, metrics.SemaphoreNamed(name)
	k.meter.Limit.Store(int64(k.cfg.Limit))
}

func (k *keeper) setLimit(limit int) error {
	if err := checkLimit(limit); err != nil {
		return err
	}
	k.change(func() {
		k.cfg.Limit = limit
		k.meter.Limit.Store(int64(limit))
	})
	return nil
}

func (k *keeper) close() { k.change(func() { k.closed = true }) }

func (k *keeper) change(rules func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	rules()
	k.review()
}

func (k *keeper) stats() Stats {
	k.mu.Lock()
	defer k.mu.Unlock()
	return Stats{Limit: k.cfg.Limit, InUse: k.inUse, Waiting: k.waiting}
}

// gate is one limit and its queue. Its methods need the keeper's lock.
type gate struct {
	keeper         *keeper
	inUse, waiting int
	queue          list.List[*Permit]
	idle           func() // called when nothing is held or awaited; may be nil
}

// A claim moves from waiting to held or over, and from held to over.
type stage uint8

const (
	waiting stage = iota
	held
	over
)

// Permit is weight that was granted.
type Permit struct {
	gate   *gate
	weight int
	stage  stage
	wait   *wait // nil if it was granted at once
}

type wait struct {
	node    list.Node[*Permit]
	timer   *time.Timer
	refusal error
	notify  func() // runs under the lock, so it is never a user's code; may be nil
}

// Release gives the weight back. It is safe from any goroutine. Further calls,
// and calls on a nil Permit, do nothing.
func (p *Permit) Release() {
	if p == nil {
		return
	}
	g := p.gate
	g.keeper.mu.Lock()
	defer g.keeper.mu.Unlock()
	switch p.stage {
	case waiting:
		g.keeper.meter.Refuse(metrics.Abandoned)
		g.decide(p, ErrAbandoned)
	case held:
		p.stage = over
		g.use(-p.weight)
		g.keeper.untrack(p)
	case over:
		return
	}
	g.advance()
}

// claim returns a permit that is held, or else one that is queued, if mayWait.
func (g *gate) claim(weight int, mayWait bool) (*Permit, error) {
	cfg := &g.keeper.cfg
	switch {
	case weight < 1:
		return nil, fmt.Errorf("semaphore: the weight is %d: it must be at least 1", weight)
	case g.keeper.closed:
		return nil, ErrClosed
	case weight > cfg.Limit:
		return nil, ErrTooHeavy
	case g.waiting == 0 && weight <= cfg.Limit-g.inUse:
		g.use(weight)
		return &Permit{gate: g, weight: weight, stage: held}, nil
	case !mayWait || g.waiting >= cfg.Queue:
		g.keeper.meter.Refuse(metrics.QueueFull)
		return nil, ErrQueueFull
	}
	p := &Permit{gate: g, weight: weight, wait: new(wait)}
	p.wait.node.Value, p.wait.timer = p, time.AfterFunc(cfg.Timeout, p.expire)
	g.queue.PushBack(&p.wait.node)
	g.waiting++
	g.keeper.waiting++
	g.keeper.meter.Wait()
	return p, nil
}

func (p *Permit) expire() {
	p.gate.keeper.mu.Lock()
	defer p.gate.keeper.mu.Unlock()
	if p.stage == waiting {
		p.gate.keeper.meter.Refuse(metrics.Timeout)
		p.gate.decide(p, ErrTimeout)
		p.gate.advance()
	}
}

func (g *gate) use(weight int) {
	g.inUse += weight
	g.keeper.inUse += weight
	g.keeper.meter.InUse.Add(int64(weight))
	if weight > 0 {
		g.keeper.meter.Granted.Add(1)
	}
}

// decide ends p's wait, with a grant if refusal is nil.
func (g *gate) decide(p *Permit, refusal error) {
	g.queue.Remove(&p.wait.node)
	g.waiting--
	g.keeper.waiting--
	g.keeper.meter.EndWait()
	p.wait.timer.Stop()
	p.stage, p.wait.refusal = over, refusal
	if refusal == nil {
		p.stage = held
		g.use(p.weight)
	}
	if p.wait.notify != nil {
		p.wait.notify()
	}
}

func (g *gate) advance() {
	for g.waiting > 0 && g.queue.Front().Value.weight <= g.keeper.cfg.Limit-g.inUse {
		g.decide(g.queue.Front().Value, nil)
	}
	if g.inUse == 0 && g.idle != nil {
		g.idle()
	}
}

// review applies rules that have changed to those who wait.
func (g *gate) review() {
	for _, p := range g.queue.Values() {
		if g.keeper.closed {
			g.decide(p, ErrClosed)
		} else if p.weight > g.keeper.cfg.Limit {
			g.decide(p, ErrTooHeavy)
		}
	}
	g.advance()
}
