package h1

import (
	"math"
	"time"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

// lastingDeadline is the write deadline of an HTTP/1 response whose handler has returned.
type lastingDeadline struct {
	at         time.Time
	superseded bool // another request has begun
	later      int  // bytes of the responses after it
}

func (d *lastingDeadline) queued(n int) {
	if d.superseded {
		d.later = min(d.later+n, math.MaxInt32/2)
	}
}

func (s *connSession) KeepWriteDeadline(at time.Time) { s.addrs.deadline = &lastingDeadline{at: at} }

// WriteDeadline is for package reactor. A deadline lasts until a later response is the one that waits.
func (a *cachedAddrs) WriteDeadline(c *reactor.Conn) time.Time {
	if d := a.deadline; d != nil && (d.later == 0 || c.Buffered() > d.later) {
		return d.at
	}
	return time.Time{}
}

// WriteDeadline is for package reactor.
func (s *connSession) WriteDeadline(c *reactor.Conn) (deadline time.Time) {
	if s.addrs != nil {
		deadline = s.addrs.WriteDeadline(c)
	}
	if x := s.request.Adapter; x != nil {
		deadline = exchange.LaterOf(deadline, x.WriteDeadline())
	}
	return deadline
}
