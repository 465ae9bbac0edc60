package server

import (
	"log/slog"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
)

type hidden = seam.Hidden[internals] //nolint:unused // reached through package seam

// internals is what package observe needs, and users do not.
type internals struct{ server *Server }

// Cluster returns the server's.
func (p *internals) Cluster() *cluster.Cluster { return p.server.cluster }

// Logger returns the server's.
func (p *internals) Logger() *slog.Logger { return p.server.cfg.Logger }

// MeasureRequests must precede the start.
func (p *internals) MeasureRequests() { p.server.measured = true }
