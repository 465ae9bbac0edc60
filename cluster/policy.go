package cluster

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strings"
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
	// A stalled worker's share waits for it. Unix sockets and systemd's are assigned in turn.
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

// player is a worker as a policy sees it.
type player interface {
	ID() int
	load() int
}

// pick chooses among the players that suit. Each listener has a turn of its own,
// or a client that alternates between two would put each on every other worker.
func pick[P player](policy Policy, players []P, turn *int, source netip.Addr, suits func(P) bool) (chosen P, found bool) {
	var best uint64
	first := *turn
	for offset := range players {
		i := (first + offset) % len(players)
		p := players[i]
		if !suits(p) {
			continue
		}
		var score uint64
		switch {
		case policy == LeastConnections:
			score = ^uint64(p.load())
		case policy == SourceHash && source.IsValid():
			score = affinity(source, p.ID())
		default:
			*turn = i + 1
			return p, true
		}
		if !found || score > best {
			chosen, best, found, *turn = p, score, true, i+1
		}
	}
	return chosen, found
}

// affinity is a rendezvous hash. It has no seed, so that a client keeps its worker when the service restarts.
func affinity(source netip.Addr, worker int) uint64 {
	ip := source.As16()
	return scramble(scramble(scramble(uint64(worker)+1)^binary.BigEndian.Uint64(ip[:])) ^ binary.BigEndian.Uint64(ip[8:]))
}

// scramble has the constants of SplitMix64.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// addrPort returns the zero value for a Unix socket's address.
func addrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort()
}
