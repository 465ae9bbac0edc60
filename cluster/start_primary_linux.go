package cluster

import (
	"context"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rota/rota/cluster/internal/primary"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/ipc/process"
)

var ticketKeyPeriod = 24 * time.Hour // tests shorten it

func (c *Cluster) startPrimary(ctx context.Context, _ func(error)) (stopper, error) {
	if process.Self.InProcessMode.Swap(true) {
		return nothing, errSecondCluster
	}
	p, err := primary.New(c.primaryConfig())
	if err != nil {
		process.Self.InProcessMode.Store(false)
		return nothing, err
	}
	shm.WarnIfMissing(c.cfg.logger())
	c.supervisor, c.uplink = p, p.Route
	c.loopsMade.Store(true)
	process.Self.Bus.SetUplink(c.uplink)
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)

	cancelInterrupt := context.AfterFunc(ctx, func() { p.Interrupt(interrupted(ctx)) })
	err = p.Start()
	if inTime := cancelInterrupt(); !inTime {
		err = interrupted(ctx)
	}
	go p.ReloadOn(hangUps)
	return func() error {
		result := p.Stop()
		signal.Stop(hangUps)
		process.Self.Bus.SetUplink(nil)
		process.Self.InProcessMode.Store(false)
		return result
	}, err
}

func (c *Cluster) primaryConfig() primary.Config {
	s := &c.cfg.Supervision
	onEvent := s.OnEvent
	if onEvent == nil {
		onEvent = func(e Event) { e.Log(c.cfg.logger()) }
	}
	return primary.Config{
		Addresses: c.addresses(), Workers: c.cfg.Workers, Logger: c.cfg.Loop.Logger,
		Policy: c.cfg.Policy.forBalancer(), ReusePort: c.cfg.Policy == Kernel,
		StartTimeout: s.StartTimeout, HangTimeout: s.HangTimeout, QueueTimeout: s.QueueTimeout,
		RestartWindow: s.RestartWindow, TicketKeyPeriod: ticketKeyPeriod,
		MaxRestarts: s.MaxRestarts, MaxDraining: s.MaxDraining, MaxMemory: s.MaxMemory,
		ErrDraining: ErrDraining, ErrDrainTimeout: ErrDrainTimeout,

		Deliver:       c.dispatcher.DeliverRemote,
		OnEvent:       func(e primary.Event) { onEvent(Event{eventKinds[e.Kind], e.Worker, e.PID, e.Err}) },
		OnBound:       func(i int, addr net.Addr) { c.listeners[i].bound.Store(&addr) },
		IsClosed:      func(i int) bool { return c.listeners[i].closed.Load() },
		OnScaled:      func(workers int) { c.size.Store(int64(workers)) },
		NotifySystemd: c.notify,
	}
}

var eventKinds = [...]EventKind{
	primary.EventServing: EventServing, primary.EventExited: EventExited, primary.EventHung: EventHung,
	primary.EventOverMemory: EventOverMemory, primary.EventCrashLoop: EventCrashLoop, primary.EventCutShort: EventCutShort,
	primary.EventReloaded: EventReloaded, primary.EventReloadFailed: EventReloadFailed,
	primary.EventScaled: EventScaled, primary.EventScaleFailed: EventScaleFailed,
}
