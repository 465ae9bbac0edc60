package stall

// runtime.Stack would stop the world for as long as it prints every goroutine. The goroutine profile
// hardly stops it, and has labels. A loop's tasks inherit its label, as does every goroutine that they start.

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/metrics"
)

const (
	loopLabel = "rota_loop"
	// Each capture adds a cooldown of cooldownFactor times its cost, up to longestCooldown. Captures go
	// on until mostCooldownOwed has built up, since one lock often holds several loops up at once.
	cooldownFactor   = 50
	longestCooldown  = 5 * time.Second
	mostCooldownOwed = 3 * time.Second
)

var captures struct {
	sync.Mutex
	lastAt, cooldownUntil time.Duration
}

// capture returns the goroutines of the loop with this label, or none if a capture is not affordable.
func capture(label string) goroutines {
	if !captures.TryLock() {
		return nil
	}
	defer captures.Unlock()
	began, cpu := metrics.Uptime(), procs.CPU()
	owed := captures.cooldownUntil - began
	if owed < 0 || began < captures.lastAt { // each simulation has a clock of its own
		owed = 0
	} else if owed > mostCooldownOwed {
		return nil
	}
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	found := parse(profile.String(), label)
	// Time in which the process did not run is no cost. A busy machine would otherwise get no stacks, when it most needs them.
	cost := min(metrics.Uptime()-began, procs.CPU()-cpu)
	captures.lastAt, captures.cooldownUntil = began, began+owed+min(cooldownFactor*cost, longestCooldown)
	return found
}

// goroutines are those that may be a loop's: they have its label, or none of any loop.
type goroutines []group

// group is the goroutines that have one stack.
type group struct {
	frames   frames
	count    int
	labelled bool
}

// parse reads a profile's entries, each a count, "@" and addresses, and then perhaps a line of labels.
func parse(profile, label string) (all goroutines) {
	_, profile, _ = strings.Cut(profile, "\n") // its title
	for entry := range strings.SplitSeq(profile, "\n\n") {
		count, rest, _ := strings.Cut(entry, " @ ")
		addresses, rest, _ := strings.Cut(rest, "\n")
		labels, _, _ := strings.Cut(rest, "\n")
		ours := strings.Contains(labels, fmt.Sprintf("%q:%q", loopLabel, label))
		if ours || !strings.Contains(labels, loopLabel) {
			n, _ := strconv.Atoi(count) // the runtime wrote it
			all = append(all, group{symbolize(addresses), n, ours})
		}
	}
	return all
}

// running returns what the loop is running, or nil.
func (all goroutines) running() (best frames) {
	bestFit := unrelated
	for _, g := range all {
		if fit := g.frames.fit(g.labelled); fit > bestFit {
			best, bestFit = g.frames, fit
		}
	}
	return best
}

func symbolize(addresses string) (all frames) {
	var pcs []uintptr
	for address := range strings.FieldsSeq(addresses) {
		pc, _ := strconv.ParseUint(address, 0, 64) // the runtime wrote it
		pcs = append(pcs, uintptr(pc))
	}
	for walk, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var frame runtime.Frame
		frame, more = walk.Next()
		all = append(all, frame)
	}
	return all
}
