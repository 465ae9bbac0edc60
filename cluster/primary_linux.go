package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// finalHandOff bounds a stop's wait for the workers to take the clients who were waiting.
	finalHandOff = time.Second
	// As in crypto/tls, a ticket key is used for a day, and accepted for a week.
	ticketKeysKept = 7
	eventBacklog   = 1024
)

var ticketKeyPeriod = 24 * time.Hour // tests shorten it

// primary supervises worker processes. Its loop owns all but what is marked; the methods of supervisor post to it.
type primary struct {
	cluster *Cluster
	cfg     Supervision
	loop    *reactor.Loop
	portSet *portSet

	current    *generation
	slots      []*workerSlot // by ID
	workers    []*workerProc // the oldest first
	ticketKeys [][]byte
	operating  bool // a reload or a scaling is under way
	changed    cond.Signal

	// These are safe from any goroutine.
	ctx          context.Context // ends when a stop is coming
	cancel       context.CancelCauseFunc
	router       messageRouter
	events       chan Event
	serving      atomic.Int64
	allExhausted atomic.Bool // every ID has spent its restart budget
}

func (c *Cluster) startPrimary(ctx context.Context, _ func(error)) (stopper, error) {
	if process.Self.InProcessMode.Swap(true) {
		return nothing, errSecondCluster
	}
	p, err := newPrimary(c)
	if err != nil {
		process.Self.InProcessMode.Store(false)
		return nothing, err
	}
	c.supervisor, c.uplink = p, p.router.route
	c.wired.Store(true)
	process.Self.Bus.SetUplink(c.uplink)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	abandon, ended := runLoop(p.loop)
	published := make(chan struct{})
	go p.publishEvents(published)

	interrupt := context.AfterFunc(ctx, func() { p.cancel(interrupted(ctx)) })
	if err = p.operate(context.Background(), p.startWorkers); !interrupt() {
		err = interrupted(ctx)
	}
	go p.reloadOn(hangUps)
	return func() error {
		p.cancel(ErrDraining)
		result := p.call(context.Background(), context.Background(), p.stop)
		abandon()
		<-ended
		close(p.events)
		select {
		case <-published:
		case <-time.After(longestStopGrace): // OnEvent is stuck, perhaps in Wait
		}
		signal.Stop(hangUps)
		process.Self.Bus.SetUplink(nil)
		process.Self.InProcessMode.Store(false)
		return result
	}, err
}

func newPrimary(c *Cluster) (_ *primary, err error) {
	p := &primary{cluster: c, cfg: c.cfg.Supervision, events: make(chan Event, eventBacklog), router: messageRouter{desk: c.desk}}
	if p.current, err = newGeneration(1); err != nil {
		return nil, fmt.Errorf("process mode cannot work here: %w", err)
	}
	// Only that driver leaves descriptors bare. The workers check the configured one.
	if p.loop, err = reactor.New(reactor.Config{Driver: reactor.Epoll, Logger: c.cfg.Loop.Logger}); err != nil {
		return nil, errors.Join(err, p.current.file.Close())
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.portSet = newPortSet(p.loop, balance.Config{Policy: c.cfg.Policy.forBalancer(), QueueTimeout: p.cfg.QueueTimeout, OnProgress: p.changed.Wake}, c.cfg.Policy == Kernel)
	p.rotateTicketKeys()
	p.loop.SetInterval(ticketKeyPeriod, p.rotateTicketKeys)
	p.loop.SetInterval(p.beatEvery(), func() {
		for _, m := range slices.Clone(p.workers) {
			m.check()
		}
	})
	return p, nil
}

func (p *primary) beatEvery() time.Duration {
	return min(max(p.cfg.HangTimeout/10, time.Millisecond), time.Second)
}

func (p *primary) startWorkers(t *scheduler.Task) error {
	c := p.cluster
	ports, err := p.portSet.portsFor(c.addresses())
	if err != nil {
		return err
	}
	for i, ln := range c.listeners {
		ln.bound.Store(new(ports[i].Addr))
	}
	if err := p.scaleNow(t, c.cfg.Workers, false); err != nil {
		return err
	}
	p.portSet.keepPorts(p.current.ports)
	p.applyListenerCloses()
	p.portSet.reassign()
	return nil
}

func (p *primary) stop(t *scheduler.Task) error {
	p.portSet.close()
	overdue := false
	p.loop.SetTimeout(finalHandOff, func() {
		overdue = true
		p.changed.Wake()
	})
	p.changed.Outlast(t, func() bool { return overdue || p.portSet.balancer.Idle() || len(p.portSet.balancer.Targets) == 0 })
	last := slices.DeleteFunc(slices.Clone(p.workers), func(m *workerProc) bool { return m.killScheduled || m.state == WorkerStarting })
	for _, m := range slices.Clone(p.workers) {
		m.stop()
	}
	p.changed.Outlast(t, func() bool { return len(p.workers) == 0 && !p.operating })
	p.portSet.balancer.Stop()

	errs := []error{p.current.file.Close()}
	for _, m := range last {
		if m.failure != nil {
			errs = append(errs, fmt.Errorf("process %d: %w", m.pid(), m.failure))
		}
	}
	return errors.Join(errs...)
}

func (p *primary) post(fn func()) bool { return seam.Open(p.loop.Loop).Deliver(seam.Func(fn)) }

// call runs fn as a task that life cancels, and waits for it for as long as ctx lasts.
func (p *primary) call(ctx, life context.Context, fn func(*scheduler.Task) error) error {
	result := make(chan error, 1)
	queued := p.post(func() {
		scheduler.Go(life, p.loop.Loop, func(t *scheduler.Task) (none struct{}, _ error) { return none, fn(t) }).
			OnSettled(func(_ struct{}, err error) { result <- err })
	})
	if !queued {
		return ErrDraining
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *primary) announceStop() {
	p.cancel(ErrDraining)
	p.post(func() { p.sendAll(workerlink.Message{Unready: true}) })
}

func (p *primary) closePorts() { p.post(p.applyListenerCloses) }

func (p *primary) applyListenerCloses() {
	for i, key := range portKeys(p.cluster.addresses()) {
		for _, port := range p.portSet.ports {
			if port.key == key && p.cluster.listeners[i].closed.Load() {
				port.close()
			}
		}
	}
}

func (p *primary) sendAll(msg workerlink.Message) {
	for _, m := range p.workers {
		if m.stopTimeout > 0 {
			m.link.Send(msg)
		}
	}
}

func (p *primary) rotateTicketKeys() {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	p.ticketKeys = append([][]byte{key}, p.ticketKeys[:min(len(p.ticketKeys), ticketKeysKept-1)]...)
	p.sendAll(workerlink.Message{TicketKeys: p.ticketKeys})
}

// emit drops an event rather than wait for a callback that is far behind.
func (p *primary) emit(e Event) {
	select {
	case p.events <- e:
	default:
	}
}

func (p *primary) publishEvents(done chan<- struct{}) {
	defer close(done)
	for e := range p.events {
		if p.cfg.OnEvent != nil {
			p.cfg.OnEvent(e)
		} else {
			e.Log(p.loop.Logger())
		}
	}
}
