package doctor

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// upstream is what the calls of all processes to one address did during the watch.
type upstream struct {
	name                string
	waiting, connecting [2]metrics.Occupancy // their sums, at the start and at the end
	failures            reasons
}

// upstreams returns those that were called, the longest waited for first.
func (e *diagnosis) upstreams() []*upstream {
	all := acrossProcesses(e, func(p metrics.Process) map[string]metrics.Upstream { return p.Upstreams }, (*upstream).add)
	return ranked(where(all, func(u *upstream) bool { return u.calls() > 0 }), (*upstream).waited)
}

func (u *upstream) add(name string, before, after metrics.Upstream) {
	u.name, u.failures = name, u.failures.plus(before.Failures, after.Failures)
	for i, reading := range []metrics.Upstream{before, after} {
		u.waiting[i], u.connecting[i] = u.waiting[i].Plus(reading.Waiting), u.connecting[i].Plus(reading.Connecting)
	}
}

func (u *upstream) calls() int64 {
	n, _ := stay(u.waiting[:])
	return n
}

func (u *upstream) wait() time.Duration {
	_, wait := stay(u.waiting[:])
	return wait
}

func (u *upstream) waited() float64 { return u.waiting[1].Seconds - u.waiting[0].Seconds }

func (u *upstream) failing() bool { return len(u.failures) > 0 }

func (u *upstream) describe() string {
	text := fmt.Sprintf("Upstream %s: %s waited a mean of %s", u.name, counted(u.calls(), "call"), brief(u.wait()))
	if share := ratio(u.connecting[1].Seconds-u.connecting[0].Seconds, u.waited()); share >= 0.1 {
		text += ", " + percent(share) + " of it for a connection"
	}
	if !u.failing() {
		return text + "."
	}
	return fmt.Sprintf("%s. Failures: %v.", text, u.failures)
}

var upstreamRemedies = map[string]string{
	metrics.NotConnected.String():   "Check that the upstream is running at that address, and that this machine can reach it.",
	metrics.TimedOut.String():       "Find out why the upstream is slow, or give its calls a longer timeout.",
	metrics.CutOff.String():         "The upstream closed connections before it had replied: look in its log for crashes or restarts.",
	metrics.BadReply.String():       "Its replies are malformed or over the client's limits. Check that the URL has the right scheme and port.",
	metrics.TooManyWaiting.String(): "Too many calls waited for a connection. Allow more connections if the upstream can take them, or bound the callers with server.Guard.",
}

// failsOften separates a fault from the odd failure, which is only noted.
func (u *upstream) failsOften() bool { return ratio(u.failures.total(), u.calls()) >= tail }

func (e *diagnosis) findFailingUpstream() {
	failing := ranked(where(e.upstreams(), (*upstream).failsOften), func(u *upstream) int64 { return u.failures.total() })
	if len(failing) == 0 {
		return
	}
	worst := failing[0]
	e.report(Finding{
		Fault:    failingUpstream,
		Summary:  fmt.Sprintf("%s of the calls to %s failed.", percent(ratio(worst.failures.total(), worst.calls())), worst.name),
		Evidence: listed(failing, (*upstream).describe),
		Remedy:   worst.failures.remedies(upstreamRemedies),
	})
}
