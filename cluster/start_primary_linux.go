package cluster

import (
	"context"
	"maps"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rota/rota/cluster/internal/primary"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/ipc/process"
	"github.com/rota/rota/internal/ipc/workerlink"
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
	process.Self.Main.Store(&c.id) // in place of any that was made earlier and never started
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
		HangTimeout: s.HangTimeout, QueueTimeout: s.QueueTimeout, TicketKeyPeriod: ticketKeyPeriod, Release: c.release(),
		ErrDraining: ErrDraining, ErrDrainTimeout: ErrDrainTimeout,

		Deliver:       c.dispatcher.DeliverRemote,
		OnEvent:       func(e primary.Event) { onEvent(Event{eventKinds[e.Kind], e.Worker, e.PID, e.Err}) },
		OnBound:       func(i int, addr net.Addr) { c.listeners[i].bound.Store(&addr) },
		IsClosed:      func(i int) bool { return c.listeners[i].closed.Load() },
		OnScaled:      func(workers int) { c.size.Store(int64(workers)) },
		NotifySystemd: c.notify,
	}
}

// release describes all that the program asks of a primary, in the same way in every process.
func (c *Cluster) release() *workerlink.Release {
	s := &c.cfg.Supervision
	c.asked.Lock()
	defer c.asked.Unlock()
	return &workerlink.Release{
		Limits: workerlink.Limits{
			StartTimeout: s.StartTimeout, RestartWindow: s.RestartWindow, MaxRestarts: s.MaxRestarts, MaxDraining: s.MaxDraining, MaxMemory: s.MaxMemory,
		},
		Workers: c.asked.workers,
		Fixed: map[string]string{
			"Policy": string(c.cfg.Policy), "DrainDelay": c.cfg.DrainDelay.String(),
			"HangTimeout": s.HangTimeout.String(), "QueueTimeout": s.QueueTimeout.String(),
			"ControlSocket": c.controlPath(true), "the admin endpoint's address": strings.Join(c.asked.adminAddresses, " "),
		},
		Handlers: maps.Clone(c.asked.handlers),
	}
}

var eventKinds = [...]EventKind{
	primary.EventServing: EventServing, primary.EventExited: EventExited, primary.EventHung: EventHung,
	primary.EventOverMemory: EventOverMemory, primary.EventCrashLoop: EventCrashLoop, primary.EventCutShort: EventCutShort,
	primary.EventReloaded: EventReloaded, primary.EventReloadFailed: EventReloadFailed,
	primary.EventScaled: EventScaled, primary.EventScaleFailed: EventScaleFailed,
}
