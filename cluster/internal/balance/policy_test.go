package balance

import (
	"net/netip"
	"slices"
	"testing"
)

type numbered int

func (n numbered) ID() int { return int(n) }
func (numbered) Load() int { return 0 }

// placeOf returns the worker that SourceHash gives source to.
func placeOf(source netip.Addr, workers int, absent ...numbered) int {
	targets := make([]numbered, workers)
	for i := range targets {
		targets[i] = numbered(i)
	}
	chosen, _ := pick(SourceHash, targets, new(int), source, func(n numbered) bool { return !slices.Contains(absent, n) })
	return chosen.ID()
}

func TestSourceHashIsEvenAndMovesOnlyWhomItMust(t *testing.T) {
	const sources, workers = 4000, 4
	for _, first := range []string{"192.0.2.0", "2001:db8::"} {
		var shares [workers]int
		for i, source := 0, netip.MustParseAddr(first); i < sources; i, source = i+1, source.Next() {
			place := placeOf(source, workers)
			shares[place]++
			if grown := placeOf(source, workers+1); grown != place && grown != workers {
				t.Fatalf("a new worker moved %v from %d to %d", source, place, grown)
			}
			if without := placeOf(source, workers, 1); without == 1 || place != 1 && without != place {
				t.Fatalf("the absence of worker 1 moved %v from %d to %d", source, place, without)
			}
			if mapped := placeOf(netip.AddrFrom16(source.As16()), workers); mapped != place {
				t.Fatalf("%v has %d, but %d on a socket of both families", source, place, mapped)
			}
		}
		if slices.Min(shares[:]) < sources/workers*9/10 {
			t.Errorf("the shares from %s on are %v", first, shares)
		}
	}
}
