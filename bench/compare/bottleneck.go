//go:build linux

package main

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	saturated = 90 // Per cent of a core.
	// A generator's own time stops short of that, as the kernel frees sockets and packets later, on its core.
	clientSaturated = 80
	limitedMark     = "†"
)

func clientBound(s sample) bool {
	return s[clientBusy] >= clientSaturated && s[clientBusy] > s[serverBusy]
}

func disturbed(s sample) bool { return !clientBound(s) && s[serverBusy] < saturated }

// where returns the numbers, from 1, of the rounds of which holds is true.
func (r rounds) where(holds func(sample) bool) (numbers []string) {
	for i, s := range r {
		if holds(s) {
			numbers = append(numbers, strconv.Itoa(i+1))
		}
	}
	return numbers
}

// heldBack reports whether the generator, in most rounds, kept a server from the saturation that the row intends.
func (r row) heldBack(taken rounds) bool {
	return r.saturates && 2*len(taken.where(clientBound)) > len(taken)
}

// bottleneck says when something other than the server set the rate.
func bottleneck(r rounds) string {
	var caveat string
	if numbers := r.where(clientBound); numbers != nil {
		caveat += fmt.Sprintf(" The client's core, not the server's, was the limit in round %s, so the rate is a lower bound (%s if in most).",
			strings.Join(numbers, ", "), limitedMark)
	}
	if numbers := r.where(disturbed); numbers != nil {
		caveat += fmt.Sprintf(" Neither side kept its core busy in round %s.", strings.Join(numbers, ", "))
	}
	if numbers := r.where(func(s sample) bool { return s[starved] > 0 }); numbers != nil {
		caveat += fmt.Sprintf(" Some connections were left waiting, which p99 does not show, in round %s.", strings.Join(numbers, ", "))
	}
	return strings.TrimSpace(caveat)
}
