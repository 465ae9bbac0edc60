package server

import (
	"context"

	"github.com/rota/rota/cluster"
)

// Role returns the part that this process plays, which is known before the start.
// In process mode all of the program runs in each, so open a database only where [cluster.Role.Serves].
func (s *Server) Role() cluster.Role { return s.cluster.Role() }

// WorkerCount is [cluster.Cluster.WorkerCount]: the number of workers in all processes together.
func (s *Server) WorkerCount() int { return s.cluster.WorkerCount() }

// Draining is [cluster.Cluster.Draining]: a context that ends when this process begins to drain.
func (s *Server) Draining() context.Context { return s.cluster.Draining() }

// Reload is [cluster.Cluster.Reload]: it replaces the worker processes with the binary that is now on disk.
func (s *Server) Reload(ctx context.Context) error { return s.cluster.Reload(ctx) }

// Scale is [cluster.Cluster.Scale]: it changes the number of worker processes.
func (s *Server) Scale(ctx context.Context, workers int) error { return s.cluster.Scale(ctx, workers) }

// Status is [cluster.Cluster.Status]: the state of each worker.
func (s *Server) Status(ctx context.Context) (cluster.Status, error) { return s.cluster.Status(ctx) }

// NewChannel is [cluster.NewChannel]: it adds a channel for messages between s's workers and its primary.
func NewChannel[M, R any](s *Server, cfg cluster.ChannelConfig[M, R]) (*cluster.Channel[M, R], error) {
	return cluster.NewChannel(s.cluster, cfg)
}
