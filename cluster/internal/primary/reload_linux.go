package primary

// This file has the changes that an operator asks for: reloading and scaling.

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/rota/rota/internal/ipc/workerlink"
	"github.com/rota/rota/scheduler"
)

// operate runs one change to the set of workers at a time. It waits for the exit of the
// workers whose drain the change cut short, so that repeated changes cannot pile processes up.
func (p *Primary) operate(ctx context.Context, change func(*scheduler.Task) error) error {
	return p.call(ctx, p.ctx, func(t *scheduler.Task) error {
		if err := cmp.Or(p.changed.Until(t, func() bool { return !p.operating }), t.Err()); err != nil {
			return err
		}
		p.operating = true
		defer p.changed.Wake()
		defer func() { p.operating = false }()
		err := change(t)
		_ = p.changed.Until(t, func() bool { // a stop does not undo the change
			return !slices.ContainsFunc(p.workers, func(m *workerProc) bool { return m.killScheduled })
		})
		return err
	})
}

// Reload replaces every worker with one from the binary that is now on disk.
func (p *Primary) Reload(ctx context.Context) error {
	return p.operate(ctx, func(t *scheduler.Task) error {
		p.cfg.NotifySystemd(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
		err := p.reloadNow(t)
		if t.Err() == nil {
			p.cfg.NotifySystemd(daemon.SdNotifyReady)
		}
		return p.reportChange(err, EventReloaded, EventReloadFailed, "the reload failed")
	})
}

// Scale changes the number of workers.
func (p *Primary) Scale(ctx context.Context, workers int) error {
	return p.operate(ctx, func(t *scheduler.Task) error {
		return p.reportChange(p.scaleNow(t, workers, true), EventScaled, EventScaleFailed, "scaling failed")
	})
}

// reportChange emits the event for the result of a change.
func (p *Primary) reportChange(err error, success, failure EventKind, failureText string) error {
	if err != nil {
		err = cmp.Or(context.Cause(p.ctx), err)
		p.emit(Event{Kind: failure, Worker: -1, Err: err})
		return fmt.Errorf("%s: %w", failureText, err)
	}
	p.emit(Event{Kind: success, Worker: -1})
	return nil
}

// ReloadOn reloads at each signal, and returns when a stop is coming.
func (p *Primary) ReloadOn(hangUps <-chan os.Signal) {
	for {
		select {
		case <-hangUps:
			_ = p.Reload(p.ctx) // an event tells of it
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *Primary) reloadNow(t *scheduler.Task) error {
	if err := p.awaitRoomToDrain(t); err != nil {
		return err
	}
	g, err := newGeneration(p.current.number+1, p.current.limits)
	if err != nil {
		return err
	}
	launched, err := p.launchRelease(t, g)
	if err == nil {
		g, p.current = p.current, g
		p.releases.applied(p.current.described)
		for _, s := range p.slots {
			s.budget = p.freshBudget()
		}
		p.resize(launched, len(launched))
	}
	g.close()
	p.portSet.keepPorts(p.current.ports)
	return err
}

// launchRelease starts as many workers as g asks for. Only a worker can say how many that is, and each
// has its share of the processors from its start, so a release that changes the number is started twice.
func (p *Primary) launchRelease(t *scheduler.Task, g *generation) ([]*workerProc, error) {
	running := len(p.slots)
	launched, err := p.launch(t, g, 0, running, true)
	size := p.releases.size(g.described, running)
	if err != nil || size == running {
		return launched, err
	}
	asked := g.described.Workers
	if err := p.discard(t, launched); err != nil {
		return nil, err
	}
	if launched, err = p.launch(t, g, 0, size, true); err != nil || g.described.Workers == asked {
		return launched, err
	}
	// The number followed the share, as "Workers: runtime.GOMAXPROCS(0)" does.
	if err := p.discard(t, launched); err != nil {
		return nil, err
	}
	if !p.releases.derivesWorkers() {
		return nil, fmt.Errorf("the release set Workers to %d and then to %d, so it depends on the process: restart the service instead", asked, g.described.Workers)
	}
	return p.launch(t, g, 0, running, true)
}

// discard stops workers that have not served, and awaits their exit.
func (p *Primary) discard(t *scheduler.Task, launched []*workerProc) error {
	for _, m := range launched {
		m.abortStart()
	}
	return p.changed.Until(t, func() bool {
		return !slices.ContainsFunc(launched, func(m *workerProc) bool { return !m.exited })
	})
}

// drainingGenerations counts the earlier generations that still have a worker.
func (p *Primary) drainingGenerations() int {
	seen := map[*generation]bool{}
	for _, m := range p.workers {
		if m.generation != p.current && m.servingAt > 0 {
			seen[m.generation] = true
		}
	}
	return len(seen)
}

// awaitRoomToDrain waits for a while only. The reload then goes on, as its release may raise the limit.
func (p *Primary) awaitRoomToDrain(t *scheduler.Task) error {
	limits, overdue := p.current.limits, false
	defer p.loop.SetTimeout(limits.StartTimeout, func() {
		overdue = true
		p.changed.Wake()
	}).Stop()
	return p.changed.Until(t, func() bool { return overdue || p.drainingGenerations() < limits.MaxDraining })
}

// admit takes the limits of a reload's release, or says why the reload must fail. release is nil if it does not describe itself.
func (p *Primary) admit(g *generation, release *workerlink.Release) error {
	if release != nil {
		if err := p.releases.check(release); err != nil {
			return err
		}
		g.limits, g.described = release.Limits, release
	}
	if n := p.drainingGenerations(); n >= g.limits.MaxDraining {
		return fmt.Errorf("%d generations are still draining, and MaxDraining is %d: wait for one to end, or raise the limit", n, g.limits.MaxDraining)
	}
	return nil
}

func (p *Primary) scaleNow(t *scheduler.Task, size int, captureStderr bool) error {
	launched, err := p.launch(t, p.current, len(p.slots), size, captureStderr)
	if err != nil {
		return err
	}
	p.resize(launched, size)
	return nil
}

// resize installs ready workers, and retires those whose ID is size or more.
func (p *Primary) resize(launched []*workerProc, size int) {
	for len(p.slots) < size {
		p.slots = append(p.slots, &workerSlot{budget: p.freshBudget()})
	}
	p.portSet.workers = size
	p.install(launched)
	var surplus []*workerProc
	for id := size; id < len(p.slots); id++ {
		p.slots[id].cancelReplacement()
		surplus = append(surplus, p.servingAs(id)...)
	}
	for _, m := range surplus {
		m.retire()
	}
	p.slots = p.slots[:size]
	p.noteExhaustion()
	p.cfg.OnScaled(size)
	p.sendAll(workerlink.Message{Size: size})
}
