// Package process holds the state that all the clusters of one process share.
package process

import (
	"sync/atomic"

	"github.com/rota/rota/internal/ipc/bus"
)

// Self stands for this process. It is safe from any goroutine.
var Self = struct {
	// Main is the cluster that systemd and ROTA_CONTROL mean, if the program
	// has several: the one in process mode, or else the first to start.
	Main atomic.Pointer[ClusterID]
	// InProcessMode is set while a cluster runs in process mode. Only
	// one may, since a worker could not tell which of two it was started for.
	InProcessMode atomic.Bool
	// Bus leads to that cluster's other processes. Topics, which are made apart from any cluster, find it here.
	Bus bus.Endpoint
	// Outboxes has the topics' messages that wait for a broker.
	Outboxes bus.Outboxes
	// WorkerStarted is closed once this process has started as a worker.
	WorkerStarted chan struct{}
	// OnSecretStep is nil, except in the test that kills processes at each step of passing on a connection's keys.
	OnSecretStep func(step string)
}{WorkerStarted: make(chan struct{})}

// ClusterID identifies a cluster by its address in memory.
type ClusterID byte
