package server

import (
	"github.com/rota/rota/cluster"
	"github.com/rota/rota/scheduler"
)

// Singleton is [cluster.Cluster.Singleton]: it adds a job that runs in exactly one of this instance's workers,
// and is handed over at a reload with no overlap. Call it before Start.
func (s *Server) Singleton(name string, job func(*scheduler.Task, *cluster.Worker) error) {
	s.cluster.Singleton(name, job)
}
