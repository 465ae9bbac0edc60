// Package primary supervises worker processes, on Linux. It holds the ports, passes their
// connections to the workers, routes messages between them, and replaces them when they fail or at a reload.
//
// primary_linux.go has the start and the stop, reload_linux.go reloading and scaling, slots_linux.go
// the replacing of workers, and worker_linux.go the life of one. origin_linux.go and generation_linux.go find
// a release on disk, and release_linux.go decides whether a reload can apply it. Ports
// and channels carry the connections.
package primary

import (
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/workerlink"
)

// Config describes a primary. Package cluster documents the limits, and fills in their defaults.
type Config struct {
	Addresses []string // by listener
	Workers   int
	Policy    balance.Policy
	ReusePort bool // each worker accepts from a socket of its own
	Logger    *slog.Logger

	HangTimeout, QueueTimeout, TicketKeyPeriod time.Duration

	// Release is the primary's own, which those of its workers are compared with.
	Release *workerlink.Release

	// Deliver handles the messages that are sent to the primary.
	Deliver bus.Handler
	// OnEvent is called in order, on a goroutine of its own.
	OnEvent func(Event)

	// These are called on the primary's loop.
	OnBound       func(listener int, addr net.Addr)
	IsClosed      func(listener int) bool
	OnScaled      func(workers int)
	NotifySystemd func(state string)

	// These are package cluster's errors of the same names.
	ErrDraining, ErrDrainTimeout error
}

// Stderr carries what a primary copies from its workers' standard error to its own.
var Stderr = logqueue.NewOutput(os.Stderr)
