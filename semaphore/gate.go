package semaphore

// Every change to a claim happens under one lock, and a claim is decided once.
// So when a grant races a cancel or a timeout, whichever takes the lock second
// finds the other's result, and a cancel that finds a grant gives it back.

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/metrics"
)

// gate is one limit and its queue. Its methods need the keeper's lock.
type gate struct {
	keeper         *keeper
	inUse, waiting int
	queue          list.List[*Permit]
	overload       overload
	idle           func() // called when nothing is held or awaited; may be nil

	key   uint64    // its hash, if the keeper is shared
	share shm.Share // joined while something is held or awaited, if the keeper is shared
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
	wait   *wait   // nil if it was granted at once
	timing *timing // nil unless a limit is being found from it
}

type wait struct {
	node    list.Node[*Permit]
	since   time.Time
	granted time.Time
	gaveUp  func() bool // reports whether the caller no longer wants its result; may be nil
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
	g, gaveUp := p.gate, p.wait != nil && p.wait.gaveUp != nil && p.wait.gaveUp() // outside the lock, as a context can be a user's code
	g.keeper.lock()
	defer g.keeper.unlock()
	switch p.stage {
	case waiting:
		g.lose(metrics.Abandoned)
		g.decide(p, ErrAbandoned)
	case held:
		p.stage = over
		g.use(-p.weight)
		if g.share.Joined() {
			g.share.Hold(g.inUse)
		}
		if gaveUp {
			g.loseHolder(p.wait)
		}
		g.keeper.untrack(p)
		g.keeper.endTiming(p.timing)
	case over:
		return
	}
	g.advance()
}

// claim returns a permit that is held, or else one that is queued, if mayWait.
func (g *gate) claim(weight int, mayWait bool) (*Permit, error) {
	k := g.keeper
	switch {
	case weight < 1:
		return nil, fmt.Errorf("semaphore: the weight is %d: it must be at least 1", weight)
	case k.closed:
		return nil, ErrClosed
	case weight > k.heaviest():
		return nil, ErrTooHeavy
	case k.counts != nil && !g.share.Joined() && !g.share.Join(k.counts, g.key):
		k.meter.Refuse(metrics.TooManyKeys)
		return nil, ErrTooManyKeys
	}
	if g.waiting == 0 {
		if total, ok := g.take(weight); ok {
			g.overload.spare(total-weight <= k.limit/2)
			return &Permit{gate: g, weight: weight, stage: held, timing: k.startTiming(total)}, nil
		}
	}
	if !mayWait {
		k.meter.Refuse(metrics.QueueFull)
		g.settle()
		return nil, ErrQueueFull
	}
	return g.enqueue(weight)
}

func (g *gate) enqueue(weight int) (*Permit, error) {
	k := g.keeper
	defer g.advance()
	g.overload.arrivals++
	if g.waiting >= k.cfg.Queue {
		g.lose(metrics.QueueFull)
		return nil, ErrQueueFull
	}
	p := &Permit{gate: g, weight: weight, wait: &wait{since: time.Now()}}
	p.wait.node.Value, p.wait.timer = p, time.AfterFunc(k.cfg.Timeout, p.expire)
	g.queue.PushBack(&p.wait.node)
	g.waiting++
	k.waiting++
	k.meter.Wait()
	return p, nil
}

func (p *Permit) expire() {
	g := p.gate
	g.keeper.lock()
	defer g.keeper.unlock()
	if p.stage == waiting {
		g.lose(metrics.Timeout)
		g.decide(p, ErrTimeout)
		g.advance()
	}
}

// take uses weight if there is room, and returns what is then in use, in all processes.
func (g *gate) take(weight int) (total int, ok bool) {
	limit := max(g.keeper.limit, weight) // a weight above a limit that was found goes alone
	if g.share.Joined() {
		total, ok = g.share.Take(weight, limit)
	} else {
		total, ok = g.inUse+weight, weight <= limit-g.inUse
	}
	if ok {
		g.use(weight)
		g.keeper.meter.Granted.Add(1)
	}
	return total, ok
}

func (g *gate) use(weight int) {
	g.inUse += weight
	g.keeper.inUse += weight
	g.keeper.meter.InUse.Add(int64(weight))
}

// lose counts a caller that wanted to wait, and gets no permit.
func (g *gate) lose(why metrics.Refusal) {
	g.keeper.meter.Refuse(why)
	g.noteLoss()
}

// loseHolder counts a permit that came too late to be of use. If holders stop as soon as their clients
// leave, the queue moves so fast that nobody gives up in it, and these are the only losses.
func (g *gate) loseHolder(w *wait) {
	if w.granted.Sub(w.since) >= time.Since(w.granted) {
		g.overload.grants--
		g.noteLoss()
	}
}

func (g *gate) noteLoss() {
	if g.waiting > 0 && !g.keeper.cfg.FullWaits {
		now := time.Now()
		g.overload.lose(now, now.Sub(g.first().wait.since))
	}
}

func (g *gate) first() *Permit { return g.queue.Front().Value }

// decide ends p's wait. refusal is nil if its weight has been taken.
func (g *gate) decide(p *Permit, refusal error) {
	g.queue.Remove(&p.wait.node)
	g.waiting--
	g.keeper.waiting--
	g.keeper.meter.EndWait()
	p.wait.timer.Stop()
	p.stage, p.wait.refusal = over, refusal
	if refusal == nil {
		p.stage, p.wait.granted = held, time.Now()
	}
	if p.wait.notify != nil {
		p.wait.notify()
	}
}

// advance grants what fits.
func (g *gate) advance() {
	if g.overload.shortWait > 0 {
		g.cutWaitsShort()
	}
	for g.waiting > 0 {
		p := g.first()
		if g.share.Joined() {
			g.share.Wait(p.weight, p.wait.since, g.retry) // before the try, or a release in between would wake nobody
		}
		total, ok := g.take(p.weight)
		if !ok {
			break
		}
		p.timing = g.keeper.startTiming(total)
		g.overload.grants++
		g.decide(p, nil)
	}
	g.settle()
}

// cutWaitsShort refuses those who have waited too long. It leaves the newest, enough for half
// of the limit, so that permits which are held for long do not then lie idle.
func (g *gate) cutWaitsShort() {
	now := time.Now()
	if !g.overload.active(now) {
		return
	}
	for g.waiting > 1 {
		p := g.first()
		if now.Sub(p.wait.since) <= g.overload.shortWait || g.waiting-1 < g.keeper.limit/2/p.weight {
			return
		}
		g.lose(metrics.Overloaded)
		g.decide(p, errOverloaded)
	}
}

// settle tells other processes what has changed, and lets go of a gate that is idle.
func (g *gate) settle() {
	idle := g.inUse == 0 && g.waiting == 0
	if g.share.Joined() {
		if g.waiting == 0 {
			g.share.StopWaiting()
		}
		g.share.WakeNext(g.keeper.limit)
		if idle {
			g.share.Leave()
		}
	}
	if idle && g.idle != nil {
		g.idle()
	}
}

// retry is called when another process may have made room.
func (g *gate) retry() {
	g.keeper.lock()
	defer g.keeper.unlock()
	if g.waiting > 0 {
		g.advance()
	}
}

// review applies rules that have changed to those who wait.
func (g *gate) review() {
	for _, p := range g.queue.Values() {
		if g.keeper.closed {
			g.decide(p, ErrClosed)
		} else if p.weight > g.keeper.heaviest() {
			g.decide(p, ErrTooHeavy)
		}
	}
	g.advance()
}
