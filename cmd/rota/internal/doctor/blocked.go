package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// A long stack keeps its innermost lines, which say what it is doing, and its outermost, which say for whom.
	innerStackLines, outerStackLines = 4, 20

	remedyComputing = "Slice the work with Task.Checkpoint or scheduler.Each, or move it to the CPU pool with scheduler.Compute."
	remedyBlocking  = "Move a call that blocks off the loop with scheduler.Offload, or serve the route with an http.Handler."
)

// culprit is the stalls that have one cause in one place.
type culprit struct {
	longest stall
	worker  int // that of the longest
	count   int
	total   time.Duration
}

func (e *diagnosis) findBlockedLoop() {
	loops := e.lateLoops(blockedLoop)
	if len(loops) == 0 {
		return
	}
	worst := loops[0]
	f := Finding{Fault: blockedLoop, Remedy: []string{remedyComputing, remedyBlocking}, mild: worst.lateShare() < mostlyOnTime && worst.worstLag < longHold}
	heavy := mostAt(metrics.Running, slices.Concat(each(loops, (*loop).heavyRoutes)...))
	switch culprits := culpritsOn(loops); {
	// Among many short callbacks, the odd one that stalls is not the cause.
	case len(culprits) > 0 && (len(heavy) == 0 || culprits[0].total >= worst.late/4):
		main := culprits[0].longest
		f.Summary = fmt.Sprintf("%s held worker %d for %s, and all of its connections waited.", main.place(), culprits[0].worker, brief(main.Duration))
		f.Evidence, f.Stack = listed(culprits, culprit.describe), main.stackLines()
		f.Remedy = []string{remedyComputing}
		if main.Cause == metrics.Blocked {
			f.Remedy = []string{remedyBlocking}
		}
	case len(heavy) > 0:
		f.Summary = fmt.Sprintf("%s holds its loop for %s in each request, and other requests wait.", heavy[0].name, brief(heavy[0].mean(metrics.Running)))
	default:
		f.Summary = fmt.Sprintf("Callbacks in the %s phase held worker %d for up to %s.", worst.busiestPhase(), worst.id, brief(worst.worstLag))
		f.Remedy = append(f.Remedy, "No stack was taken. A CPU profile, from --profile DIR, shows callbacks that compute.")
	}
	f.Evidence = slices.Concat(f.Evidence, listed(heavy, describing(metrics.Running, "running on the loop")), listed(loops, (*loop).describeLag))
	e.report(f, owners(loops)...)
}

// culpritsOn returns the costliest first.
func culpritsOn(loops []*loop) (culprits []culprit) {
	for _, l := range loops {
		for _, s := range l.callbackStalls() {
			i := slices.IndexFunc(culprits, func(c culprit) bool { return c.longest.place() == s.place() && c.longest.Cause == s.Cause })
			if i < 0 {
				i, culprits = len(culprits), append(culprits, culprit{longest: s, worker: l.id})
			}
			c := &culprits[i]
			c.count, c.total = c.count+1, c.total+s.Duration
			if s.outranks(c.longest) {
				c.longest, c.worker = s, l.id
			}
		}
	}
	return ranked(culprits, func(c culprit) time.Duration { return c.total })
}

// outranks prefers a stall that has a stack, since only some do.
func (s stall) outranks(other stall) bool {
	if (s.Stack == "") != (other.Stack == "") {
		return s.Stack != ""
	}
	return s.Duration > other.Duration
}

func (s stall) place() string { return cmp.Or(s.Route, s.Callback, "A callback") }

func (s stall) stackLines() []string {
	if s.Stack == "" {
		return nil
	}
	lines := strings.Split(strings.ReplaceAll(strings.TrimSpace(s.Stack), "\t", "    "), "\n")
	if len(lines) <= innerStackLines+outerStackLines {
		return lines
	}
	return slices.Concat(lines[:innerStackLines], []string{"..."}, lines[len(lines)-outerStackLines:])
}

func (c culprit) describe() string {
	s := c.longest
	text := fmt.Sprintf("%s: %s, %s in all, %s", s.place(), counted(c.count, "stall"), brief(c.total), s.Cause)
	if s.Callback != "" && s.Route != "" {
		text += " in " + s.Callback
	}
	if s.Phase != "" {
		text += " (" + s.Phase + " phase)"
	}
	if s.Ongoing {
		text += fmt.Sprintf("; worker %d is still held", c.worker)
	}
	return text + "."
}
