package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

// health is the summary of a watch in which no fault was found.
func (e *diagnosis) health() string {
	routes := e.allRoutes()
	connections := sum(e.loops, func(l *loop) int64 { return last(l.readings).Connections })
	switch {
	case last(e.snapshots).Stopping:
		return "The service is stopping."
	case last(e.snapshots).Starting:
		return "The service is starting."
	case e.lost != nil:
		return "But the service stopped answering during the watch."
	case len(e.restarts())+len(e.down()) > 0:
		return "But a worker was down during the watch: see the service's log."
	case sum(routes, route.count) > 0:
		return fmt.Sprintf("It answered %s, and input waited at most %s for a loop.",
			counted(sum(routes, route.count), "request"), brief(peak(e.loops, func(l *loop) time.Duration { return l.worstLag })))
	case len(e.sockets()) > 0:
		return fmt.Sprintf("It received %s, and no HTTP request ended during the watch.",
			counted(sum(e.sockets(), func(s *socket) int64 { return s.received }), "datagram"))
	case len(routesOn(e.loops)) > 0 || connections > 0:
		return fmt.Sprintf("It has %s open, but no HTTP request ended during the watch.", counted(connections, "connection"))
	}
	return "There was no traffic, so run this again while the service is slow."
}

func (e *diagnosis) notes() []string {
	now, routes := last(e.snapshots), e.allRoutes()
	notes := []string{fmt.Sprintf("%s, %s, %s in %s mode, %s.", brief(e.elapsed), counted(len(e.snapshots), "snapshot"),
		counted(len(now.Slots), "worker"), now.Mode, counted(sum(routes, route.count), "request"))}
	if len(e.findings) == 0 {
		notes = append(notes, slowest(routes)...)
	}
	if e.interrupted {
		notes = append(notes, "It was interrupted, so this covers only the time until then.")
	}
	if e.lost != nil {
		notes = append(notes, fmt.Sprintf("The admin endpoint stopped answering: %v.", e.lost))
	} else if e.missed > 0 {
		notes = append(notes, fmt.Sprintf("The admin endpoint failed to give %s.", counted(e.missed, "snapshot")))
	}
	changed := where(e.all, func(p *process) bool { return p.change(now.Stopping) != "" })
	return slices.Concat(notes, e.restarts(), e.down(),
		e.otherTraffic(),
		listed(changed, func(p *process) string {
			return fmt.Sprintf("Process %v %s during the watch.", p, p.change(now.Stopping))
		}),
		listed(where(e.all, func(p *process) bool { return p.silences > 0 && !p.frozen() }), (*process).describeSilence),
		e.ioUring(), e.history())
}

// otherTraffic describes what is not counted in routes, unless a finding has that as its evidence.
func (e *diagnosis) otherTraffic() []string {
	notes := slices.Concat(
		listed(where(e.upstreams(), (*upstream).failing), (*upstream).describe),
		e.http2().describe(),
		listed(where(e.topics(), (*topics).active), (*topics).describe),
		listed(e.sockets(), (*socket).describe),
		e.describeMoves())
	return where(notes, func(note string) bool {
		return !slices.ContainsFunc(e.findings, func(f Finding) bool { return slices.Contains(f.Evidence, printable(note)) })
	})
}

// ioUring is only a note, as a loop behaves the same without one. An older release does not say.
func (e *diagnosis) ioUring() []string {
	known := where(e.loops, func(l *loop) bool { return !l.process.exited && last(l.readings).IOUring != nil })
	without := where(known, func(l *loop) bool { return !last(l.readings).IOUring.InUse })
	switch {
	case len(known) == 0:
		return nil
	case len(without) == 0:
		return []string{"io_uring is in use."}
	}
	return []string{fmt.Sprintf("io_uring is not in use on %d of %s: %s. That costs only some throughput.",
		len(without), counted(len(known), "loop"), last(without[0].readings).IOUring.Reason)}
}

// slowest shows where the time goes in a service that is quicker than every threshold.
func slowest(routes []route) []string {
	routes = where(routes, func(r route) bool { return r.count() > 0 && r.share(metrics.Stream) < 0.5 })
	if len(routes) == 0 {
		return nil
	}
	r := ranked(routes, func(r route) float64 { return r.latency.Sum / float64(r.count()) })[0]
	return []string{fmt.Sprintf("The slowest route is %s, with a mean of %s (p99 %s).",
		r.name, brief(seconds(r.latency.Sum/float64(r.count()))), r.p99())}
}

func (e *diagnosis) restarts() (notes []string) {
	before := e.snapshots[0].Slots
	for id, slot := range last(e.snapshots).Slots {
		if id < len(before) && slot.Restarts > before[id].Restarts {
			notes = append(notes, fmt.Sprintf("Worker %d failed, and had %s.", id, counted(slot.Restarts-before[id].Restarts, "restart")))
		}
	}
	return notes
}

// shouldServe reports whether every worker ought to be up at the end of the watch.
func (e *diagnosis) shouldServe() bool {
	return !last(e.snapshots).Starting && !last(e.snapshots).Stopping
}

func (e *diagnosis) down() (notes []string) {
	for id, slot := range last(e.snapshots).Slots {
		if !slot.Up && e.shouldServe() {
			notes = append(notes, fmt.Sprintf("Worker %d was not serving at the end.", id))
		}
	}
	return notes
}

func (p *process) change(stopping bool) string {
	reason := "as in a reload"
	if stopping {
		reason = "for the stop"
	}
	draining := p.answered() && last(p.readings).Draining
	switch {
	case p.joined && p.exited:
		return "started and exited"
	case p.joined:
		return "started"
	case p.exited && draining:
		return "drained and exited, " + reason + ","
	case p.exited:
		return "exited"
	case draining:
		return "was draining, " + reason + ","
	}
	return ""
}

func (p *process) describeSilence() string {
	return fmt.Sprintf("Process %v was silent in %d of %s.", p, p.silences, counted(p.silences+len(p.readings), "snapshot"))
}
