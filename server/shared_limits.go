package server

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
)

// leastFurtherStreams keeps a low limit on connections from crippling HTTP/2.
const leastFurtherStreams = 1024

// sharedLimits bounds the requests of all listeners and workers together.
type sharedLimits struct {
	replySizes replySizes
	goroutines *semaphore.Semaphore // of http.Handlers
	// furtherStreams counts each HTTP/2 connection's streams but one, so that a few
	// connections cannot take the room that the limit on connections leaves the others.
	furtherStreams    atomic.Int64
	maxFurtherStreams int64
}

type hook = func(*scheduler.Task, *cluster.Worker) error

// boundingOffload returns an OnStart that first gives its worker the server's pool for Offload, which
// has as many goroutines as its http.Handlers. onStart may be nil.
func (s *Server) boundingOffload(onStart hook) hook {
	var once sync.Once
	var pool *scheduler.Pool
	return func(t *scheduler.Task, w *cluster.Worker) error {
		loop := seam.Open(t.Loop())
		once.Do(func() { pool = loop.NewBlockingPool(s.shared().goroutines.Stats().Limit) })
		loop.SetBlockingPool(pool)
		if onStart == nil {
			return nil
		}
		return onStart(t, w)
	}
}

// newSharedLimits must wait for the start, when the cluster knows its own limit.
func (s *Server) newSharedLimits() *sharedLimits {
	connections := min(seam.Open(s.cluster).MaxConnections(), 1<<29) // so that the sum fits
	streams := max(connections, leastFurtherStreams)
	goroutines, _ := semaphore.New(semaphore.Config{Name: metrics.HandlerGoroutines, Limit: cmp.Or(s.cfg.MaxGoroutines, connections+streams)}) // it is positive
	return &sharedLimits{goroutines: goroutines, maxFurtherStreams: int64(streams)}
}
