package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/cluster/internal/dispatch"
	"github.com/rota/rota/cluster/internal/primary"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
)

// Cluster is a set of listeners and the workers that serve them. It runs once.
// Listen, NewChannel and Singleton precede Start; the other methods are safe from any goroutine.
type Cluster struct {
	clusterHidden //nolint:unused // reached through package seam

	id          process.ClusterID
	cfg         Config
	env         *setting.Environment
	role        Role
	listeners   []*Listener
	workers     []*Worker
	lockStates  map[*Worker]*lockState
	acceptLoops []*acceptLoop
	supervisor  supervisor // nil but in a primary
	channels    map[string]messageHandler
	singletons  []*singleton
	dispatcher  *dispatch.Dispatcher // the primary's; nil without channels
	uplink      bus.Handler          // in process mode
	onStopped   func()               // of a worker process, once it has stopped
	asked       primaryNeeds
	generation  int
	size        atomic.Int64
	connections atomic.Int64

	started       atomic.Bool
	loopsMade     atomic.Bool // the fields above are set
	running       atomic.Bool // the start has succeeded
	unready       atomic.Bool // a stop is coming
	draining      context.Context
	startDraining context.CancelCauseFunc
	deadlocked    context.Context // ends when any worker does so
	noteDeadlock  context.CancelCauseFunc
	ended         chan struct{}
	err           error // readable once ended is closed
}

// primaryNeeds is what the program asks of a primary, beyond what is in the settings once they have their defaults.
type primaryNeeds struct {
	sync.Mutex
	workers        int               // before its default
	handlers       map[string]string // the shape of each one's messages, by its description
	adminAddresses []string
}

func (n *primaryNeeds) addHandler(description, shape string) {
	n.Lock()
	defer n.Unlock()
	n.handlers[description] = shape
}

// supervisor is a *primary.Primary, which exists only on Linux.
type supervisor interface {
	Reload(ctx context.Context) error
	Scale(ctx context.Context, workers int) error
	Status(ctx context.Context) ([]primary.WorkerStatus, primary.Moves, error)
	Ready() error
	Live() error
	AnnounceStop()
	ClosePorts()
}

// New returns a cluster with no listeners. Start reports what is wrong with cfg or the environment.
func New(cfg Config) *Cluster {
	env := setting.FromEnvironment(&cfg)
	c := &Cluster{cfg: cfg, env: env, role: cfg.Mode.role(), generation: 1, onStopped: func() {}, channels: map[string]messageHandler{}, ended: make(chan struct{})}
	c.draining, c.startDraining = context.WithCancelCause(context.Background())
	c.asked.workers, c.asked.handlers = cfg.Workers, map[string]string{}
	c.lockStates = map[*Worker]*lockState{}
	c.deadlocked, c.noteDeadlock = context.WithCancelCause(context.Background())
	*seam.Open(c) = clusterInternals{c}
	if c.role == Primary {
		process.Self.Main.CompareAndSwap(nil, &c.id) // ahead of a second server, which may start first
	}
	return c
}

// Role returns the part that this process plays. It is known before the start.
func (c *Cluster) Role() Role { return c.role }

// Run is Start, then Wait.
func (c *Cluster) Run(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	return c.Wait()
}

// Start binds the listeners, starts the workers, and returns once they serve.
// When ctx ends, the cluster stops gracefully. If Start fails, nothing is left running.
//
// A worker process stops when its primary says so, and should then exit. If its own
// ctx ends first, it asks to be replaced, and serves on until it has been.
func (c *Cluster) Start(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("the server was already started")
	}
	ctx, fail := context.WithCancelCause(ctx)
	stop, err := c.start(ctx, fail)
	finish := func(startErr error) {
		c.err = errors.Join(startErr, stop())
		fail(nil)
		c.startDraining(ErrDraining)
		c.resignAsMain()
		process.Self.Outboxes.Wait()
		c.flushLogs()
		close(c.ended)
	}
	if err != nil {
		finish(c.env.Explain(err))
		return c.err
	}
	c.startSingletons()
	context.AfterFunc(ctx, func() { finish(nil) })
	return nil
}

// Wait blocks until a started cluster has stopped. It returns nil after a clean
// stop, and an error that matches [ErrDrainTimeout] if connections had to be
// aborted or a worker never came back. A deadlock in [WorkerMode] stops the cluster by
// itself, with an error that matches [ErrDeadlock]. Wait must not be called on a worker's loop.
func (c *Cluster) Wait() error {
	if !c.started.Load() {
		return errNotStarted
	}
	<-c.ended
	return c.err
}

var errNotStarted = errors.New("the server was not started")

// Workers returns the workers of this process, by ID, once Start has returned and in hooks and handlers.
func (c *Cluster) Workers() []*Worker { return append([]*Worker(nil), c.workers...) }

// WorkerCount returns the number of workers in all processes together. Their IDs are from 0 up to it.
func (c *Cluster) WorkerCount() int { return int(c.size.Load()) }

// Draining returns a context that ends, with [ErrDraining] as its cause, when
// this process begins to drain: at a stop, and in a worker process at a reload too.
func (c *Cluster) Draining() context.Context { return c.draining }

// Reload starts new workers from the binary that is now on disk and, once all are ready,
// drains the old ones. If one fails to start, or the release needs a new primary, the old ones serve on, and the error says why.
// It blocks, and works only in a [Primary]. If ctx ends first, the reload goes on.
func (c *Cluster) Reload(ctx context.Context) error {
	if err := c.mustSupervise("a reload"); err != nil {
		return err
	}
	return c.supervisor.Reload(ctx)
}

// Scale is [Cluster.Reload] for a change in the number of workers. New ones run the same binary as the others.
func (c *Cluster) Scale(ctx context.Context, workers int) error {
	if workers < 1 || workers > maxWorkers {
		return fmt.Errorf("cannot scale to %d workers: there must be from 1 to %d", workers, maxWorkers)
	}
	if err := c.mustSupervise("scaling"); err != nil {
		return err
	}
	return c.supervisor.Scale(ctx, workers)
}

func (c *Cluster) mustSupervise(action string) error {
	switch {
	case c.role == Standalone:
		return fmt.Errorf("%s needs process mode, as with %s=process: %w", action, modeVariable, errors.ErrUnsupported)
	case c.role == WorkerProcess:
		return fmt.Errorf("%s is up to the primary, and this is a worker process: %w", action, errors.ErrUnsupported)
	case !c.running.Load():
		return errNotStarted
	default:
		return nil
	}
}
