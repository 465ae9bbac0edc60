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
	g, err := newGeneration(p.current.number + 1)
	if err != nil {
		return err
	}
	launched, err := p.launch(t, g, 0, len(p.slots), true)
	if err == nil {
		g, p.current = p.current, g
		for _, s := range p.slots {
			s.budget = p.freshBudget()
		}
		p.install(launched)
	}
	g.file.Close()
	p.portSet.keepPorts(p.current.ports)
	return err
}

func (p *Primary) scaleNow(t *scheduler.Task, size int, captureStderr bool) error {
	launched, err := p.launch(t, p.current, len(p.slots), size, captureStderr)
	if err != nil {
		return err
	}
	for len(p.slots) < size {
		p.slots = append(p.slots, &workerSlot{budget: p.freshBudget()})
	}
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
	return nil
}
