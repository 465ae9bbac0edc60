package cluster

import (
	"strings"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/loopio/drain"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/reactor"
)

//nolint:unused // reached through package seam
type (
	clusterHidden  = seam.Hidden[clusterInternals]
	listenerHidden = seam.Hidden[listenerInternals]
	workerHidden   = seam.Hidden[workerInternals]
)

// These are what the packages above need, and users do not. A worker's is loop-only.
type (
	clusterInternals  struct{ cluster *Cluster }
	listenerInternals struct{ listener *Listener }
	workerInternals   struct{ worker *Worker }
)

// MaxConnections returns that setting with its default, once the workers run.
func (p *clusterInternals) MaxConnections() int { return p.cluster.cfg.MaxConnections }

// UseEnvironment is for a caller that filled the Config from the environment before New did.
func (p *clusterInternals) UseEnvironment(env *setting.Environment) { p.cluster.env = env }

// ListenUDP adds a UDP address. serve is called for the service of each socket that a worker reads, perhaps before its loop runs.
func (p *clusterInternals) ListenUDP(address string, serve udpOpener) *Listener {
	ln := p.cluster.Listen(driver.UDPScheme+strings.TrimPrefix(strings.TrimSpace(address), driver.UDPScheme), nil)
	ln.serveUDP = serve
	return ln
}

// MustNotHaveStarted panics, saying what happened, if the cluster was started.
func (p *clusterInternals) MustNotHaveStarted(what string) { p.cluster.mustNotHaveStarted(what) }

// OnStopped has fn called in a worker process that has stopped, while its messages still reach the primary.
func (p *clusterInternals) OnStopped(fn func()) { p.cluster.onStopped = fn }

// WorkerProcessRuns returns a channel that is closed once this process has started as a worker.
func (*clusterInternals) WorkerProcessRuns() <-chan struct{} { return process.Self.WorkerStarted }

// StartFailed is for a start that fails before it reaches the cluster's. Another cluster can then speak for the process.
func (p *clusterInternals) StartFailed() { p.cluster.resignAsMain() }

// NeedInPrimary says that the program has the primary run something, which a reload therefore cannot add.
func (p *clusterInternals) NeedInPrimary(description string) {
	p.cluster.asked.addHandler(description, "")
}

// NoteAdminAddress records where the primary is to serve the admin endpoint, which a reload cannot change.
func (p *clusterInternals) NoteAdminAddress(address string) {
	asked := &p.cluster.asked
	asked.Lock()
	defer asked.Unlock()
	asked.adminAddresses = append(asked.adminAddresses, address)
}

// Started reports whether the start has succeeded.
func (p *clusterInternals) Started() bool { return p.cluster.running.Load() }

// Metrics returns the metrics of this process's workers. Before the start there are none.
func (p *clusterInternals) Metrics() (all []metrics.Worker) {
	if !p.cluster.loopsMade.Load() {
		return nil
	}
	for _, w := range p.cluster.workers {
		state := w.sockets.Metrics()
		state.ID, state.Connections = w.id, int64(w.load())
		state.Moved, state.Displaced, state.FailedMoves = w.moved.Load(), w.displaced.Load(), w.failedMoves.Load()
		all = append(all, state)
	}
	return all
}

// Ready reports why new clients should go elsewhere.
func (p *clusterInternals) Ready() error { return p.cluster.ready() }

// Live reports what only a restart would mend.
func (p *clusterInternals) Live() error { return p.cluster.live() }

// Close soon closes the listener's port, ahead of the cluster's stop. Its connections stay open.
func (p *listenerInternals) Close() {
	p.listener.closed.Store(true)
	p.listener.cluster.listenersChanged()
}

// AllowMoves lets the listener's connections move between workers that name the same protocol, while their
// handler is a [drain.Migratable] one or calls Move. reopen sets the handler of one that arrives.
func (p *listenerInternals) AllowMoves(protocol string, reopen func(*Worker, *reactor.Conn, drain.Arrival)) {
	p.listener.protocol, p.listener.reopen = protocol, reopen
}

// OnMoveTLS says that the listener has TLS, and has enable called once if the user opts in to moving it.
func (p *listenerInternals) OnMoveTLS(enable func()) { p.listener.moveTLS = sync.OnceFunc(enable) }

// OnTicketKeys has use called in a worker process with the keys that all of them
// have for this listener, the newest first: before the start, and whenever they change.
func (p *listenerInternals) OnTicketKeys(use func([][32]byte)) { p.listener.useKeys = use }

// DrainNotified reports whether c has been told to end, or is about to be.
func (p *workerInternals) DrainNotified(c *reactor.Conn) bool { return p.worker.drainNotified(c) }

// TakeOver gives c the handler that open returns, which may have missed the notice of a drain.
func (p *workerInternals) TakeOver(c *reactor.Conn, open func(*reactor.Conn) reactor.Handler) reactor.Handler {
	return p.worker.takeOver(c, open)
}

// Grace returns how long a drain waits for c if it is quiet, since its next message may be on its way.
func (p *workerInternals) Grace(c *reactor.Conn) time.Duration {
	w := p.worker
	return w.cluster.listeners[w.sockets.Listener(c)].grace()
}

// Staying reports whether a drain leaves c open for now, even if it is quiet. See [drain.Lingering].
func (p *workerInternals) Staying(c *reactor.Conn) bool { return p.worker.staying[c] }

// Moving reports whether c is to move to another worker, and so need not end.
func (p *workerInternals) Moving(c *reactor.Conn) bool { return p.worker.moving(c) }

// MoveSoon is for a handler that is Moving, and has just become idle.
func (p *workerInternals) MoveSoon(c *reactor.Conn) { p.worker.notifySoon(c) }

// Declined counts and logs a connection from another worker that the caller is about to close.
func (p *workerInternals) Declined(c *reactor.Conn, reason error) {
	p.worker.noteDeclined(c.RemoteAddr(), reason)
}

// Served follows each response on c, and reports whether to call Move.
func (p *workerInternals) Served(c *reactor.Conn) bool {
	w := p.worker
	return w.loadWatch.Served(c, w.core.Now()) || w.migrations != nil && w.moving(c)
}

// Move is called between two messages. If it reports true, c is closing as far as its handler can tell.
func (p *workerInternals) Move(c *reactor.Conn, unparsed []byte) bool {
	return p.worker.move(c, unparsed)
}
