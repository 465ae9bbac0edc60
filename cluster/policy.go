package cluster

import (
	"fmt"
	"strings"

	"github.com/rota/rota/cluster/internal/balance"
)

// Policy says which worker gets a new connection, in any letter case. All
// but [Kernel] pass over a worker that is stalled, full or draining.
type Policy string

// The policies.
const (
	// RoundRobin deals to the workers in turn.
	RoundRobin Policy = "round-robin"
	// LeastConnections deals to the worker that has the fewest.
	LeastConnections Policy = "least-connections"
	// SourceHash gives all connections from one IP address to one worker.
	// When workers come or go, only their own clients change places.
	SourceHash Policy = "source-hash"
	// Kernel gives each worker a socket of its own, and has Linux spread connections over them.
	// A stalled worker's share waits for it. Unix sockets and systemd's are dealt in turn.
	Kernel Policy = "kernel"
)

func (p Policy) resolve() (Policy, error) {
	letters := strings.NewReplacer("-", "", "_", "", " ", "")
	asked := letters.Replace(strings.TrimSpace(string(p)))
	for _, known := range [...]Policy{RoundRobin, LeastConnections, SourceHash, Kernel} {
		if asked == "" || strings.EqualFold(asked, letters.Replace(string(known))) {
			return known, nil
		}
	}
	return p, fmt.Errorf("unknown policy %q: write round-robin, least-connections, source-hash or kernel", string(p))
}

// forBalancer maps Kernel to RoundRobin, for the ports that Linux cannot spread.
func (p Policy) forBalancer() balance.Policy {
	switch p {
	case LeastConnections:
		return balance.LeastConnections
	case SourceHash:
		return balance.SourceHash
	default:
		return balance.RoundRobin
	}
}
