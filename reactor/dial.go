package reactor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/scheduler"
)

// A dial runs on a goroutine, where package net can look up names and race address families.
const (
	maxActiveDials = 1024 // each may hold a thread, for a look-up through libc
	maxDials       = 16 * maxActiveDials
)

// Dial connects to address without blocking the loop. The future settles in a
// pending phase, before h gets any event. It fails with the system's error,
// with ctx's cause, after [Config.DialTimeout], or with [scheduler.ErrQueueFull] if
// 16,384 dials are under way. Once it has settled, ctx no longer matters.
//
// A task that awaits the future should pass its own context, or a connection
// that is made after the task was cancelled is left to h alone.
func (l *Loop) Dial(ctx context.Context, address string, h Handler) *scheduler.Future[*Conn] {
	if h == nil {
		h = Funcs{}
	}
	future, settle := scheduler.NewFuture[*Conn](l.Loop)
	l.dial(ctx, address, h, settle)
	return future
}

func (l *Loop) dial(ctx context.Context, address string, h Handler, settle func(*Conn, error)) {
	phases := seam.Open(l.Loop)
	if !phases.OnLoop() {
		phases.Deliver(seam.Func(func() { l.dial(ctx, address, h, settle) }))
		return
	}
	record := phases.Resources().Begin(tracking.Dial, address)
	finish := func(socket driver.Socket, err error) {
		phases.Pend(seam.Func(func() {
			if ctx.Err() == nil && phases.Stopped() != nil {
				record.Abandon()
			}
			defer record.EnterLast().Leave()
			if err = cmp.Or(context.Cause(ctx), phases.Stopped(), err); err == nil {
				settle(l.adopt(socket, &l.dialled, h))
				return
			}
			if socket != nil {
				socket.Close()
			}
			phases.SettleFor(ctx, func() { settle(nil, err) })
		}))
	}

	to, err := driver.ParseAddress(address)
	if err == nil && l.dials >= maxDials {
		err = fmt.Errorf("dial %s: %w", address, scheduler.ErrQueueFull)
	}
	if err != nil {
		finish(nil, err)
		return
	}
	l.dials++
	deliver := phases.Reserve()
	go func() {
		socket, err := l.connect(ctx, to)
		deliver(func() {
			l.dials--
			finish(socket, err)
		})
	}()
}

func (l *Loop) connect(ctx context.Context, to driver.Address) (driver.Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, l.cfg.DialTimeout)
	defer cancel()
	defer context.AfterFunc(l.dialling, cancel)()
	if err := l.dialSlots.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("dial %s: %w", to.Name, err)
	}
	defer l.dialSlots.Release(1)
	return l.network.Dial(ctx, to)
}
