package primary

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/cluster/internal/balance"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const (
	// finalHandOff bounds a stop's wait for the workers to take the clients who were waiting.
	finalHandOff = time.Second
	// As in crypto/tls, a ticket key is used for a day, and accepted for a week.
	ticketKeysKept = 7
	eventBacklog   = 1024
	// eventGrace bounds a stop's wait for OnEvent, which may be waiting for the stop.
	eventGrace = 5 * time.Second
)

// Primary supervises worker processes. Its exported methods are safe from any
// goroutine. The others, and all fields but the last group, belong to its loop.
type Primary struct {
	cfg     Config
	loop    *reactor.Loop
	portSet *portSet

	current    *generation
	releases   releaseCheck
	slots      []*workerSlot // by ID
	workers    []*workerProc // the oldest first
	ticketKeys [][]byte
	operating  bool // a reload or a scaling is under way
	changed    cond.Signal

	ctx          context.Context // ends when a stop is coming
	cancel       context.CancelCauseFunc
	router       messageRouter
	events       chan Event
	eventsDone   chan struct{}
	stopLoop     func()
	loopDone     chan struct{}
	serving      atomic.Int64
	allExhausted atomic.Bool // every ID has spent its restart budget
}

// New returns a primary that has no ports or workers yet. Start and then Stop must follow.
func New(cfg Config) (_ *Primary, err error) {
	p := &Primary{
		cfg: cfg, releases: releaseCheck{own: cfg.Release}, router: newMessageRouter(cfg.Deliver),
		events: make(chan Event, eventBacklog), eventsDone: make(chan struct{}), loopDone: make(chan struct{}),
	}
	if p.current, err = newGeneration(1, cfg.Release.Limits); err != nil {
		return nil, fmt.Errorf("process mode cannot work here: %w", err)
	}
	// Only this driver gives out plain descriptors, which can be passed on. The workers use the configured one.
	if p.loop, err = reactor.New(reactor.Config{Driver: reactor.Epoll, Logger: cfg.Logger}); err != nil {
		p.current.close()
		return nil, err
	}
	shm.Offer()
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.portSet = newPortSet(p.loop, balance.Config{Policy: cfg.Policy, QueueTimeout: cfg.QueueTimeout, OnProgress: p.changed.Wake}, cfg.ReusePort)
	p.portSet.workers = cfg.Workers
	p.rotateTicketKeys()
	p.loop.SetInterval(cfg.TicketKeyPeriod, p.rotateTicketKeys)
	p.loop.SetInterval(p.beatEvery(), func() {
		for _, m := range slices.Clone(p.workers) {
			m.check()
		}
	})
	return p, nil
}

// Start binds the ports, and returns once the first workers serve.
func (p *Primary) Start() error {
	var ctx context.Context
	ctx, p.stopLoop = context.WithCancel(context.Background())
	p.loop.Hold()
	go func() {
		defer close(p.loopDone)
		_ = p.loop.Run(ctx) // it always ends by being cancelled
	}()
	go p.publishEvents()
	return p.operate(context.Background(), p.startWorkers)
}

// Interrupt fails a start, a reload or a scaling that is under way, and all later ones.
func (p *Primary) Interrupt(cause error) { p.cancel(cause) }

// Stop closes the ports, drains the workers, and returns their failures once all have exited.
func (p *Primary) Stop() error {
	p.cancel(p.cfg.ErrDraining)
	err := p.call(context.Background(), context.Background(), p.stopWorkers)
	p.stopLoop()
	<-p.loopDone
	close(p.events)
	select {
	case <-p.eventsDone:
	case <-time.After(eventGrace):
	}
	return err
}

func (p *Primary) beatEvery() time.Duration {
	return min(max(p.cfg.HangTimeout/10, time.Millisecond), time.Second)
}

func (p *Primary) startWorkers(t *scheduler.Task) error {
	ports, err := p.portSet.portsFor(p.cfg.Addresses)
	if err != nil {
		return err
	}
	for i, port := range ports {
		p.cfg.OnBound(i, port.Addr)
	}
	if err := p.scaleNow(t, p.cfg.Workers, false); err != nil {
		return err
	}
	p.portSet.keepPorts(p.current.ports)
	p.applyListenerCloses()
	p.portSet.reassign()
	return nil
}

func (p *Primary) stopWorkers(t *scheduler.Task) error {
	p.portSet.close()
	overdue := false
	p.loop.SetTimeout(finalHandOff, func() {
		overdue = true
		p.changed.Wake()
	})
	p.changed.Outlast(t, func() bool { return overdue || p.portSet.balancer.Idle() || len(p.portSet.balancer.Targets) == 0 })
	last := slices.DeleteFunc(slices.Clone(p.workers), func(m *workerProc) bool { return m.killScheduled || m.state == Starting })
	for _, m := range p.workers {
		m.member.deactivate() // one may hear of the stop only after a singleton's worker has ended
	}
	for _, m := range slices.Clone(p.workers) {
		m.stop()
	}
	p.changed.Outlast(t, func() bool { return len(p.workers) == 0 && !p.operating })
	p.portSet.balancer.Stop()

	p.current.close()
	var errs []error
	for _, m := range last {
		if m.failure != nil {
			errs = append(errs, fmt.Errorf("process %d: %w", m.pid(), m.failure))
		}
	}
	return errors.Join(errs...)
}

func (p *Primary) post(fn func()) bool { return tasks.Core(p.loop.Loop).Deliver(seam.Func(fn)) }

// call runs fn as a task that taskCtx cancels, and waits for it until ctx ends.
func (p *Primary) call(ctx, taskCtx context.Context, fn func(*scheduler.Task) error) error {
	result := make(chan error, 1)
	queued := p.post(func() {
		scheduler.Go(taskCtx, p.loop.Loop, func(t *scheduler.Task) (none struct{}, _ error) { return none, fn(t) }).
			OnSettled(func(_ struct{}, err error) { result <- err })
	})
	if !queued {
		return p.cfg.ErrDraining
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AnnounceStop tells the workers that a stop is coming, so that their readiness fails.
func (p *Primary) AnnounceStop() {
	p.cancel(p.cfg.ErrDraining)
	p.post(func() { p.sendAll(workerlink.Message{Unready: true}) })
}

// ClosePorts soon closes the ports of the listeners that were closed.
func (p *Primary) ClosePorts() { p.post(p.applyListenerCloses) }

func (p *Primary) applyListenerCloses() {
	for i, key := range workerlink.ListenerKeys(p.cfg.Addresses) {
		for _, port := range p.portSet.ports {
			if port.key == key && p.cfg.IsClosed(i) {
				port.close()
			}
		}
	}
}

func (p *Primary) sendAll(msg workerlink.Message) {
	for _, m := range p.workers {
		if m.stopTimeout > 0 {
			m.link.Send(msg)
		}
	}
}

func (p *Primary) rotateTicketKeys() {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	p.ticketKeys = append([][]byte{key}, p.ticketKeys[:min(len(p.ticketKeys), ticketKeysKept-1)]...)
	p.sendAll(workerlink.Message{TicketKeys: p.ticketKeys})
}

// emit drops an event rather than wait for a callback that is far behind.
func (p *Primary) emit(e Event) {
	select {
	case p.events <- e:
	default:
	}
}

func (p *Primary) publishEvents() {
	defer close(p.eventsDone)
	for e := range p.events {
		p.cfg.OnEvent(e)
	}
}
