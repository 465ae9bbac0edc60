package cluster

import "github.com/rota/rota/internal/seam"

//nolint:unused // reached through seam.Open
type (
	clusterDoor  = seam.Door[clusterPlumbing]
	listenerDoor = seam.Door[listenerPlumbing]
)

// These are what package server needs, and users do not. Their methods are safe from any goroutine.
type (
	clusterPlumbing  struct{ cluster *Cluster }
	listenerPlumbing struct{ listener *Listener }
)

// MaxConnections returns that setting with its default, once the workers run.
func (p *clusterPlumbing) MaxConnections() int { return p.cluster.cfg.MaxConnections }

// Close soon closes the listener's port, ahead of the cluster's stop. Its connections stay open.
func (p *listenerPlumbing) Close() {
	ln := p.listener
	// The dealer looks at closed after it has set dealing, so one of the two sees the other.
	if ln.closed.Store(true); ln.cluster.dealer.dealing.Load() {
		seam.Open(ln.cluster.dealer.loop.Loop).Deliver(seam.Func(ln.closeIfAsked))
	}
}

func (ln *Listener) closeIfAsked() {
	if ln.closed.Load() && ln.acceptor != nil {
		ln.acceptor.Close()
	}
}
