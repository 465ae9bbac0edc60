package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server/internal/admission"
	"github.com/rota/rota/server/internal/exchange"
)

// Server is a set of listeners and their handlers. It runs once.
type Server struct {
	hidden //nolint:unused // reached through package seam

	cfg          Config
	cluster      *cluster.Cluster
	marks        *admission.Marks
	doors        *cluster.Local[*admission.Controller] // a worker's listeners share one
	shared       func() *exchange.SharedLimits
	measured     bool
	listeners    int
	netListeners []*NetListener
	problems     setting.Problems
}

// New returns a server with no listeners. Start reports what is wrong with cfg or the environment.
func New(cfg Config) *Server {
	env := setting.FromEnvironment(&cfg)
	cfg.Logger = logqueue.WrapWith(cfg.Logger, NewLogHandler)
	s := new(Server)
	cfg.OnStart = s.boundingOffload(cfg.OnStart)
	s.cluster = cluster.New(cfg.cluster())
	seam.Open(s.cluster).UseEnvironment(env)
	*seam.Open(s) = internals{s}
	var err error
	s.cfg, err = cfg.withDefaults()
	s.problems.Add(env.Err())
	s.problems.Add(env.Explain(err))
	s.marks = admission.NewMarks(&s.problems, cfg.NeverShed, cfg.ShedFirst, cfg.ShedLast)
	s.doors = cluster.NewLocal[*admission.Controller](nil)
	s.shared = sync.OnceValue(s.newSharedLimits)
	return s
}

// HTTP serves h on address: "host:port", ":port", a bare port, "[::1]:port" or
// "unix:PATH". Call it before Start, which binds the address.
func (s *Server) HTTP(address string, h Handler) *cluster.Listener {
	return s.listenPlain(address, s.httpOpeners(address, h))
}

// httpOpeners returns the openers of a new connection, and of an HTTP/1 or upgraded one from another worker.
func (s *Server) httpOpeners(address string, h Handler) (o openers) {
	if h == nil {
		s.problems.Add(fmt.Errorf("the HTTP listener on %q has no handler", address))
	}
	services := cluster.NewLocal(func(w *cluster.Worker) httpService { return s.newHTTPService(w, h) })
	o.protocol = "http"
	o.open = func(w *cluster.Worker, c *reactor.Conn) reactor.Handler { return services.Get(w).open(c) }
	upgraded := restoring(findRestorer)
	o.reopen = func(w *cluster.Worker, c *reactor.Conn, a drain.Arrival) {
		if a.State != nil {
			upgraded(w, c, a)
		} else {
			services.Get(w).http1.Reopen(c, a)
		}
	}
	return o
}

// TCP serves h, which is a [TCPHandler], on address. Call it before Start.
func (s *Server) TCP(address string, h TCPService) *cluster.Listener {
	return s.listenPlain(address, s.tcpOpeners(address, h))
}

func (s *Server) tcpOpeners(address string, h TCPService) (o openers) {
	err := errors.New("it has no handler")
	if h != nil {
		o, err = h.openers()
	}
	if err != nil {
		s.problems.Add(fmt.Errorf("the TCP listener on %q: %w", address, err))
	}
	return o
}

type opener = func(*cluster.Worker, *reactor.Conn) reactor.Handler

// openers begin a listener's connections.
type openers struct {
	open     opener
	reopen   reopener // nil unless they can move
	protocol string
}

func (o openers) allowMoves(ln *cluster.Listener) {
	if o.reopen != nil {
		seam.Open(ln).AllowMoves(o.protocol, o.reopen)
	}
}

func (s *Server) listenPlain(address string, o openers) *cluster.Listener {
	ln := s.listen(address, o.open)
	o.allowMoves(ln)
	return ln
}

func (s *Server) listen(address string, open opener) *cluster.Listener {
	s.listeners++
	return s.cluster.Listen(address, open)
}

// Run is Start, then Wait.
func (s *Server) Run(ctx context.Context) error {
	if err := s.Start(ctx); err != nil {
		return err
	}
	return s.Wait()
}

// Start binds the listeners, starts the workers, and returns once they serve.
// If it fails, nothing is left running.
//
// When ctx ends, the server stops gracefully: it accepts no more, answers
// requests with "Connection: close", ends event streams, and closes connections
// as they fall quiet. Whatever is left after [Config.DrainTimeout] is aborted.
//
// In process mode, Start runs the program again for each worker, and there it returns once that
// worker is ready. A worker's Wait returns when it has been replaced; the program should then exit.
func (s *Server) Start(ctx context.Context) error {
	err := s.start(ctx)
	for _, ln := range s.netListeners {
		go func() {
			_ = s.Wait() // which returns at once if the start failed
			ln.Close()
		}()
	}
	return err
}

func (s *Server) start(ctx context.Context) error {
	err := s.problems.Err()
	if s.listeners == 0 {
		err = errors.New("the server has no listeners: call HTTP, TCP or UDP first")
	}
	if err != nil {
		seam.Open(s.cluster).StartFailed()
		return err
	}
	return s.cluster.Start(ctx)
}

// Wait blocks until a started server has stopped. It returns nil after a clean
// stop, and an error that matches [cluster.ErrDrainTimeout] if something was cut off.
// In worker mode, a handler that deadlocks its loop stops the server, and the error matches [cluster.ErrDeadlock].
func (s *Server) Wait() error { return s.cluster.Wait() }

// Workers returns those of a started server's workers that are in this process, by ID. It is safe from any goroutine.
func (s *Server) Workers() []*cluster.Worker { return s.cluster.Workers() }

// minExtraStreams keeps a low limit on connections from crippling HTTP/2.
const minExtraStreams = 1024

type hook = func(*scheduler.Task, *cluster.Worker) error

// boundingOffload returns an OnStart that first gives its worker the server's pool for Offload, which
// has as many goroutines as its http.Handlers. onStart may be nil.
func (s *Server) boundingOffload(onStart hook) hook {
	var once sync.Once
	var pool *scheduler.Pool
	return func(t *scheduler.Task, w *cluster.Worker) error {
		once.Do(func() { pool = tasks.NewBlockingPool(t.Loop(), s.shared().Goroutines.Stats().Limit) })
		tasks.SetBlockingPool(t.Loop(), pool)
		if onStart == nil {
			return nil
		}
		return onStart(t, w)
	}
}

// newSharedLimits must wait for the start, when the cluster knows its own limit.
func (s *Server) newSharedLimits() *exchange.SharedLimits {
	connections := min(seam.Open(s.cluster).MaxConnections(), 1<<29) // so that the sum fits
	streams := max(connections, minExtraStreams)
	goroutines, _ := semaphore.New(semaphore.Config{Name: metrics.HandlerGoroutines, Limit: cmp.Or(s.cfg.MaxGoroutines, connections+streams)}) // it is positive
	return &exchange.SharedLimits{Goroutines: goroutines, GoroutinesSet: s.cfg.MaxGoroutines > 0, MaxExtraStreams: int64(streams)}
}
