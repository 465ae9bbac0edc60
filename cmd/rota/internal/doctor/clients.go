package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// slowClientWait is longer than slowWait, since a large body takes any client a while.
const slowClientWait = 500 * time.Millisecond

// backlog returns how many connections stayed behind with their output. Under fast readers of large
// responses there are always some too, but they come and go, and keep their loop busy.
func (l *loop) backlog() (most int64) {
	quiet := l.busyShare() < 0.1
	for i, from := range l.readings {
		least, highest := from.Backlogged, from.Backlogged
		for _, to := range l.readings[i:] {
			least, highest = min(least, to.Backlogged), max(highest, to.Backlogged)
			if least == 0 || !quiet && ratio(to.Backlogged, highest) < 0.75 {
				break
			}
			if to.uptime-from.uptime-l.inflation() >= max(stuckWait, l.span/2) {
				most = max(most, least)
			}
		}
	}
	return most
}

// slowClientsOf returns the evidence, and who is concerned.
func slowClientsOf(processes []*process) (evidence []string, summary string) {
	loops := where(slices.Concat(each(processes, func(p *process) []*loop { return p.loops })...), func(l *loop) bool { return l.backlog() > 0 })
	routes := mostAt(metrics.Client, slices.Concat(each(processes, func(p *process) []route { return p.slowAt(metrics.Client, slowClientWait) })...))
	summary = fmt.Sprintf("Peers are not reading the output of %s.", counted(sum(loops, (*loop).backlog), "connection"))
	if len(routes) > 0 {
		summary = routes[0].name + " waits for its clients to send or to read."
	}
	return slices.Concat(
		listed(routes, describing(metrics.Client, "waiting for the client")),
		listed(loops, func(l *loop) string {
			now := last(l.readings)
			return fmt.Sprintf("Worker %d: %d of %s kept output that the peer was not taking. Reading is paused on %d.",
				l.id, l.backlog(), counted(now.Connections, "connection"), now.Paused)
		}),
	), summary
}

func (e *diagnosis) findSlowClients() {
	// Where they fill the budget, they are evidence of that.
	processes := where(e.processes, func(p *process) bool { return !p.overBudget() })
	if evidence, summary := slowClientsOf(processes); len(evidence) > 0 {
		e.report(Finding{Fault: slowClients, Summary: summary, Evidence: evidence, Remedy: []string{
			"Backpressure keeps them from delaying others, but each holds a connection, its buffers and any permit.",
			"To drop them sooner, lower WriteTimeout and BodyTimeout or raise MinBodyRate. server.GuardBy bounds each client's share.",
		}})
	}
}
