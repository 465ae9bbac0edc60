package server

import (
	"log/slog"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
)

type door = seam.Door[plumbing] //nolint:unused // reached through seam.Open

// plumbing is what package observe needs, and users do not.
type plumbing struct{ server *Server }

// Cluster returns the server's.
func (p *plumbing) Cluster() *cluster.Cluster { return p.server.cluster }

// Logger returns the server's.
func (p *plumbing) Logger() *slog.Logger { return p.server.cfg.Logger }

// MeasureRequests must precede the start.
func (p *plumbing) MeasureRequests() { p.server.measured = true }

// beginMeasuring mostly spares itself the clock: there is a reading from the last request's end, or of the poll.
func (r *request) beginMeasuring() {
	if s := r.service; s.requests != nil {
		phases := seam.Open(s.worker.Loop().Loop)
		phases.SetTimeline(r.task, &r.timeline)
		r.timeline.Begin(s.requests, phases.Meter(), phases.Recently())
	}
}

func (r *request) endMeasuring(status int) {
	if r.timeline.Open() {
		r.timeline.End(r.pattern(), status, seam.Open(r.service.worker.Loop().Loop).Clock())
	}
}

func (w *response) concludeMeasured(result error) (whole bool) {
	if !w.request.timeline.Open() {
		return w.conclude(result)
	}
	status := w.statusFor(result)
	whole = w.conclude(result)
	w.request.endMeasuring(status)
	return whole
}
