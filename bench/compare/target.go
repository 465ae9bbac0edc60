//go:build linux

package main

import "fmt"

// relation is how a figure must stand to its bound.
type relation string

const (
	atLeast relation = "≥"
	atMost  relation = "≤"
	under   relation = "<"
)

// target bounds Rota's figure or, if it names a peer, Rota's median ratio to it.
type target struct {
	metric   metric
	peer     string
	relation relation
	bound    float64
}

func none(m metric) target { return target{metric: m, relation: atMost} }

// noWorseThanGo holds Rota to the best Go peer, by holding it to each.
func noWorseThanGo(m metric) (targets []target) {
	relation := atLeast
	if m.better == lower {
		relation = atMost
	}
	for _, peer := range []string{netHTTP, fasthttp, gnet} {
		targets = append(targets, target{m, peer, relation, 1})
	}
	return targets
}

// values returns what the target bounds in each round, or nil if a server that it concerns has no result.
func (t target) values(results []result) []float64 {
	own, peer := roundsFor(rota, results), roundsFor(t.peer, results)
	switch {
	case own != nil && t.peer == "":
		return own.values(t.metric)
	case own != nil && peer != nil:
		return own.ratios(peer, t.metric)
	}
	return nil
}

func (t target) metBy(value float64) bool {
	switch t.relation {
	case atLeast:
		return value >= t.bound
	case atMost:
		return value <= t.bound
	case under:
		return value < t.bound
	}
	panic(fmt.Sprintf("target has the unknown relation %q", t.relation))
}

func (t target) String() string {
	if t.peer != "" {
		return fmt.Sprintf("%s %s %s×", t.metric.name, t.relation, ratioText(t.bound))
	}
	return fmt.Sprintf("%s %s %g%s", t.metric.name, t.relation, t.bound, t.metric.unit)
}
