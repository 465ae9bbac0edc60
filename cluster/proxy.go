package cluster

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/wire/trustedproxy"
	"github.com/rota/rota/reactor"
)

var errNoTrustedProxy = errors.New(`no proxy is trusted: name at least one, such as "10.0.0.0/8"`)

// SetProxyProtocol makes the trusted peers begin each connection with a PROXY protocol
// header, of version 1 or 2, whose addresses become the connection's. One that sends anything
// else, or takes longer than [reactor.Config.HandshakeTimeout], is closed. Other peers are
// served under their own addresses, and nothing that they send is taken for a header.
//
// An entry is an IP address, a network such as "10.0.0.0/8", "unix" for any peer of a Unix
// socket, or a list of those with commas. A further call trusts further peers. Call it
// before Start, which reports a bad or empty list, and from one goroutine at a time.
func (ln *Listener) SetProxyProtocol(trusted ...string) {
	ln.cluster.mustNotHaveStarted("SetProxyProtocol was called")
	proxies, err := trustedproxy.Parse(trusted)
	if err == nil && proxies.Empty() {
		err = errNoTrustedProxy
	}
	if err != nil {
		ln.problem = errors.Join(ln.problem, fmt.Errorf("PROXY protocol: %w", err))
	} else if ln.open != nil { // or else Start reports that
		ln.open = (&proxyProtocol{proxies, ln.open, rate.NewLimiter(rate.Every(10*time.Second), 1)}).open
	}
}

// proxyProtocol stands in front of a listener's own function.
type proxyProtocol struct {
	proxies  trustedproxy.Proxies
	next     opener
	refusals *rate.Limiter // of their log
}

func (p *proxyProtocol) open(w *Worker, c *reactor.Conn) reactor.Handler {
	// After two calls of SetProxyProtocol, the second one's reader may have had the header.
	if _, hadHeader := c.Handler().(*proxyReader); hadHeader || !p.proxies.Has(c.RemoteAddr()) {
		return p.next(w, c)
	}
	c.SetReadTimeout(seam.Open(c.Loop()).Config().HandshakeTimeout)
	return &proxyReader{protocol: p, worker: w}
}

// proxyReader is a connection's handler until its header has arrived.
type proxyReader struct {
	reactor.Funcs
	protocol *proxyProtocol
	worker   *Worker
	received []byte
}

var _ drain.Handler[*reactor.Conn] = (*proxyReader)(nil)

func (r *proxyReader) OnData(c *reactor.Conn, p []byte) {
	if len(r.received) > 0 {
		p = append(r.received, p...)
	}
	switch header, err := parseProxyHeader(p); {
	case err != nil:
		r.refuse(c, p, err)
	case header.size == 0:
		r.received = append(r.received[:0], p...)
	default:
		if header.remote != nil {
			seam.Open(c.Loop()).Relay(c, header.local, header.remote)
		}
		r.handOver(c, p[header.size:])
	}
}

func (r *proxyReader) handOver(c *reactor.Conn, payload []byte) {
	c.SetReadTimeout(0)
	r.worker.takeOver(c, func(c *reactor.Conn) reactor.Handler {
		h := r.protocol.next(r.worker, c)
		if h == nil && c.Handler() == r {
			return reactor.Funcs{}
		}
		return h
	})
	seam.Open(c.Loop()).Replay(c, payload)
}

func (r *proxyReader) OnEnd(c *reactor.Conn) {
	if len(r.received) == 0 {
		c.Close() // health checks connect and leave
		return
	}
	r.refuse(c, r.received, io.ErrUnexpectedEOF)
}

func (r *proxyReader) OnTimeout(c *reactor.Conn) { r.refuse(c, r.received, reactor.ErrReadTimeout) }

func (r *proxyReader) OnDraining(c *reactor.Conn) {
	c.SetReadTimeout(min(time.Second, seam.Open(c.Loop()).Config().HandshakeTimeout))
}

func (r *proxyReader) refuse(c *reactor.Conn, received []byte, reason error) {
	if r.protocol.refusals.Allow() {
		// Quoted here, as a log's handler may pass control characters on.
		c.Loop().Logger().Warn("a trusted proxy sent no valid PROXY header",
			"remote", c.RemoteAddr().String(), "error", reason, "received", fmt.Sprintf("%+.64q", received))
	}
	seam.Open(c.Loop()).Dismiss(c)
}
