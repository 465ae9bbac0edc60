package outbound

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

const (
	// mostDials bounds those to one origin at a time, as a burst would overflow its backlog.
	mostDials = 256
	// safeIdle is how long a connection may have been idle for a call that could not be sent again. Few servers close one sooner.
	safeIdle = 4 * time.Second
)

var errTooManyWaiting = fmt.Errorf("too many calls wait for a connection: %w", scheduler.ErrQueueFull)

// Pool is one loop's connections to one origin, and the calls that wait for them.
type Pool struct {
	group  *group
	core   *core.Loop
	origin Origin
	meter  *metrics.UpstreamMeter

	idle        []*h1Conn // the latest last
	shared      []*h2Conn // those that take new streams
	multiplexes bool      // the next connection may speak HTTP/2, and so serve every call that waits
	streams     int       // how many that one is taken to allow, until its settings say

	waiting, retrying list.List[*Call] // the second needs a new connection
	queued            int
	calls             int
	conns, dials      int // conns leaves out those that are closing
	advancing         bool
}

// Start sends c, without awaiting. A failure shows in c.
func (p *Pool) Start(c *Call) {
	c.core, c.node.Value, c.timeout = p.core, c, min(cmp.Or(c.Timeout, p.group.cfg.Timeout), core.LongestDelay)
	if c.Changed == nil {
		c.Changed = &c.signal
	}
	if !c.Request.Streamed {
		c.body, c.closed = c.Request.Body, true
	}
	p.group.retries.deposit()
	c.progressAt = p.core.Recently()
	p.add(c)
	p.core.Arm(&c.timer, c.progressAt+c.timeout, (*callTimer)(c))
	p.dispatch(c)
}

func (p *Pool) add(c *Call) {
	c.pool, c.metered = p, true
	p.meter.Wait(p.core.Now())
	p.calls++
	p.group.retries.active++
}

func (p *Pool) remove(c *Call) {
	p.leaveLine(c)
	p.calls--
	p.group.retries.active--
	p.forgetIfUnused()
}

func (p *Pool) leaveLine(c *Call) {
	if c.line != nil {
		c.line.Remove(&c.node)
		c.line = nil
		p.queued--
		p.meter.EndQueue(p.core.Now())
	}
}

func (p *Pool) forgetIfUnused() {
	if p.calls == 0 && p.conns == 0 && p.dials == 0 {
		p.group.forget(p)
	}
}

// dispatch begins an attempt.
func (p *Pool) dispatch(c *Call) {
	c.attempts++
	c.offset, c.sentAll, c.held = 0, false, false
	switch {
	case p.queued == 0 && p.assign(c):
		return
	case p.queued >= p.group.cfg.MaxWaiting:
		c.Fail(errTooManyWaiting)
		return
	case c.needsNew && !p.multiplexes:
		c.line = &p.retrying
	default:
		c.line = &p.waiting
	}
	c.line.PushBack(&c.node)
	p.queued++
	p.meter.Queue(p.core.Now())
	p.advance()
}

// assign gives c to a connection that has room for it, if there is one.
func (p *Pool) assign(c *Call) bool {
	for _, conn := range p.shared {
		if conn.hasRoom() {
			p.leaveLine(c)
			conn.begin(c)
			return true
		}
	}
	for len(p.idle) > 0 {
		conn := p.idle[len(p.idle)-1]
		if c.needsNew && conn.mayBeStale() {
			return false
		}
		p.idle = slices.Delete(p.idle, len(p.idle)-1, len(p.idle))
		if conn.suits(c) {
			p.leaveLine(c)
			conn.begin(c)
			return true
		}
		conn.close()
	}
	return false
}

func (p *Pool) first() *Call {
	if n := p.retrying.Front(); n != nil {
		return n.Value
	}
	return p.waiting.Front().Value
}

// advance follows whatever may have made room, or a need for it.
func (p *Pool) advance() {
	if p.queued > 0 && !p.advancing {
		p.advancing = true
		p.serveWaiting()
		p.advancing = false
	}
	p.forgetIfUnused()
}

func (p *Pool) serveWaiting() {
	for _, line := range [...]*list.List[*Call]{&p.retrying, &p.waiting} {
		for line.Front() != nil {
			if !p.assign(line.Front().Value) {
				break
			}
		}
	}
	wanted := min(p.queued, mostDials)
	if p.multiplexes {
		wanted = min(wanted, 1)
	}
	for p.dials < wanted {
		switch {
		case p.conns+p.dials < p.group.cfg.MaxConns:
			p.dial()
		case len(p.idle) > 0: // no call that waits can use it
			p.idle[0].close()
		default:
			return
		}
	}
}

// dialFailed fails one call, as the others have dials or connections of their own to wait for, unless there are none.
func (p *Pool) dialFailed(err error) {
	failing := min(p.queued, 1)
	if p.conns == 0 {
		failing = p.queued
	} else if p.retrying.Front() == nil && p.queued <= p.dials {
		failing = 0
	}
	for ; failing > 0 && p.queued > 0; failing-- {
		c := p.first()
		p.leaveLine(c)
		c.lost(unsent, err)
	}
	p.advance()
}

// retire stops counting a connection, which takes no more calls.
func (p *Pool) retire() {
	p.conns--
	p.advance()
}
