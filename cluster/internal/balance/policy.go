package balance

import (
	"encoding/binary"
	"net"
	"net/netip"
)

// Policy says how a target is chosen. Package cluster documents each.
type Policy uint8

// The policies.
const (
	RoundRobin Policy = iota
	LeastConnections
	SourceHash
)

// candidate is a target as a policy sees it.
type candidate interface {
	ID() int
	Load() int
}

// pick chooses among the candidates that suit, starting at turn, which it moves past the chosen one.
func pick[P candidate](policy Policy, candidates []P, turn *int, source netip.Addr, suits func(P) bool) (chosen P, found bool) {
	var best uint64
	first := *turn
	for offset := range candidates {
		i := (first + offset) % len(candidates)
		p := candidates[i]
		if !suits(p) {
			continue
		}
		var score uint64
		switch {
		case policy == LeastConnections:
			score = ^uint64(p.Load())
		case policy == SourceHash && source.IsValid():
			score = Affinity(source, p.ID())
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

// Affinity is a rendezvous hash: [SourceHash] chooses the worker with the highest.
// It has no seed, so that a client keeps its worker when the service restarts.
func Affinity(source netip.Addr, worker int) uint64 {
	ip := source.As16()
	return scramble(scramble(scramble(uint64(worker)+1)^binary.BigEndian.Uint64(ip[:])) ^ binary.BigEndian.Uint64(ip[8:]))
}

// scramble has the constants of SplitMix64.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// AddrPort converts a socket's address. It returns the zero value for a Unix socket.
func AddrPort(addr net.Addr) netip.AddrPort {
	tcp, _ := addr.(*net.TCPAddr)
	return tcp.AddrPort()
}
