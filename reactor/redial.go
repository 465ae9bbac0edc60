package reactor

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/scheduler"
)

// Redial is [Loop.Dial] for a caller that opens many brief connections to one address, and bounds
// them itself. Where the driver allows, it needs no goroutine, which saves a third of a connection's
// cost, and sets no keep-alive. Only the loop's end cancels it. Set a handler when the future settles.
func (p *plumbing) Redial(to netip.AddrPort) *scheduler.Future[*Conn] {
	l := p.loop
	connector, ok := l.network.(driver.Connector)
	if !ok || seam.Open(l.Loop).Stopped() != nil {
		return l.Dial(context.Background(), to.String(), nil)
	}
	future, settle := scheduler.NewFuture[*Conn](l.Loop)
	r := &redial{to: to, settle: settle}
	socket, err := connector.Connect(to)
	var c *Conn
	if err == nil {
		c, err = l.adopt(socket, &l.dialled, r)
	}
	if err != nil {
		r.fail(err)
		return future
	}
	c.becomeFull() // so that the driver's first Sent becomes a drain
	c.Pause()
	r.deadline = l.SetTimeout(l.cfg.DialTimeout, func() { c.Abort(os.ErrDeadlineExceeded) })
	return future
}

// redial is a connection's handler until it is connected.
type redial struct {
	Funcs
	to       netip.AddrPort
	settle   func(*Conn, error)
	deadline *scheduler.Timer
}

func (r *redial) OnDrain(c *Conn) {
	r.deadline.Stop()
	c.SetHandler(Funcs{})
	c.Resume()
	r.settle(c, nil)
}

func (r *redial) OnClose(_ *Conn, err error) {
	r.deadline.Stop()
	r.fail(cmp.Or(err, ErrClosed))
}

func (r *redial) fail(err error) { r.settle(nil, fmt.Errorf("dial %s: %w", r.to, err)) }
