package outbound

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"time"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// namedLifetime is about how long a connection to a name takes calls. The next one has the name looked up again.
const namedLifetime = 30 * time.Second

// ErrConnect is matched by the error of a call that got no connection, and so was never sent.
var ErrConnect = errors.New("cannot connect")

// dialled is a connection's handler until its protocol is known. A server's first bytes may come before the dial's result.
type dialled struct {
	reactor.Funcs
	pool    *Pool
	adopted bool
}

func (p *Pool) dial() {
	p.dials++
	// Or the connection's callbacks would keep the context values of one request.
	p.core.Under(context.Background(), func() {
		d, loop, timeout := &dialled{pool: p}, p.group.loop, p.group.cfg.ConnectTimeout
		ctx, cancel := context.WithCancelCause(context.Background())
		var timer *scheduler.Timer
		hadGrace := false
		timer = loop.SetTimeout(timeout, func() {
			if grace := p.core.StallGrace(hadGrace); grace > 0 {
				hadGrace = true
				timer.Reset(grace)
			} else {
				cancel(&timeoutError{"connection", timeout})
			}
		})
		d.connect(ctx).OnSettled(func(raw *reactor.Conn, err error) {
			timer.Stop()
			cancel(nil)
			d.finish(raw, err)
		})
	})
}

func (d *dialled) connect(ctx context.Context) *scheduler.Future[*reactor.Conn] {
	g, to := d.pool.group, d.pool.origin
	if to.ServerName == "" {
		return g.loop.Dial(ctx, to.Address, d)
	}
	cfg := g.cfg.TLS.Clone()
	if cfg.ServerName == "" {
		cfg.ServerName = to.ServerName
	}
	if to.Protocol == HTTP1 {
		cfg.NextProtos = []string{"http/1.1"}
	} else if cfg.NextProtos == nil {
		cfg.NextProtos = []string{"h2", "http/1.1"}
	}
	return g.loop.DialTLS(ctx, to.Address, cfg, d)
}

func (d *dialled) OnData(raw *reactor.Conn, p []byte) {
	d.adopt(raw)
	raw.Handler().OnData(raw, p)
}

func (d *dialled) finish(raw *reactor.Conn, err error) {
	if err == nil && sockets.Closing(raw) {
		err = fmt.Errorf("%s closed the connection at once", d.pool.origin.Address)
	}
	switch {
	case d.adopted:
	case err == nil:
		d.adopt(raw)
	default:
		d.pool.dials--
		d.pool.dialFailed(fmt.Errorf("%w: %w", ErrConnect, err))
	}
}

func (d *dialled) adopt(raw *reactor.Conn) {
	p, state := d.pool, raw.TLS()
	d.adopted = true
	p.dials, p.conns = p.dials-1, p.conns+1
	base := conn{pool: p, raw: raw, opened: p.core.Now(), expiry: p.expiry()}
	p.multiplexes = state == nil && p.origin.Protocol == HTTP2 || state != nil && state.NegotiatedProtocol == "h2"
	if p.multiplexes {
		raw.SetHandler(newH2Conn(base))
	} else {
		raw.SetHandler(newH1Conn(base))
	}
	p.advance()
}

// expiry returns 0 for an address that never changes. Others differ, so that a pool's connections do not all end at once.
func (p *Pool) expiry() time.Duration {
	if _, err := netip.ParseAddrPort(p.origin.Address); err == nil || strings.HasPrefix(p.origin.Address, "unix:") {
		return 0
	}
	return p.core.After(namedLifetime - rand.N(namedLifetime/4))
}

// conn is what the connections of both versions have.
type conn struct {
	pool    *Pool
	raw     *reactor.Conn
	opened  time.Duration // on the loop's clock
	expiry  time.Duration // likewise
	used    bool          // a reply has come on it
	resting bool
	retired bool
}

func (c *conn) expired() bool { return c.expiry != 0 && c.pool.core.Now() > c.expiry }

// mayBeStale also counts one that never had a reply, as servers close those too.
func (c *conn) mayBeStale() bool { return c.used || c.pool.core.Now()-c.opened > time.Second }

// setResting keeps an idle connection from keeping its loop alive.
func (c *conn) setResting(resting bool) {
	switch {
	case resting == c.resting:
	case resting:
		c.pool.core.Ref(-1)
	default:
		c.pool.core.Ref(1)
	}
	c.resting = resting
}
