package proxy

import (
	"slices"
	"time"

	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/session"
)

// worker is one worker's view of a proxy.
type worker struct {
	upstreams *[]*upstream // those that the targets were made for
	targets   []*target
	turn      int
	spares    session.Pool[forwarding]

	checks *scheduler.Timer // nil unless health checks are running
	usedAt time.Duration    // on the loop's clock
}

// target is an upstream, with the worker's requests that are under way there.
type target struct {
	*upstream
	load int
}

func (w *worker) follow(upstreams *[]*upstream) {
	old := w.targets
	w.upstreams, w.targets = upstreams, nil
	for _, u := range *upstreams {
		if i := slices.IndexFunc(old, func(t *target) bool { return t.upstream == u }); i >= 0 {
			w.targets = append(w.targets, old[i])
		} else {
			w.targets = append(w.targets, &target{upstream: u})
		}
	}
}

// pick returns the target with the least load that has not been tried, or nil. Equals take turns.
// One that is ejected or unhealthy is the last resort, as a try is better than a sure failure.
func (w *worker) pick(tried []*target) (best *target) {
	bestAvailable, first := false, w.turn
	for offset := range w.targets {
		i := (first + offset) % len(w.targets)
		t := w.targets[i]
		if slices.Contains(tried, t) {
			continue
		}
		available := t.available()
		if best == nil || available && !bestAvailable || available == bestAvailable && t.load < best.load {
			best, bestAvailable, w.turn = t, available, i+1
		}
	}
	return best
}
