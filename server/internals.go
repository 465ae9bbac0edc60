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
