package reactor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/timerwheel"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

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
	d := &dial{loop: l, ctx: ctx, address: address, handler: h, settle: settle}
	if l.core.OnLoop() {
		d.begin()
	} else {
		l.core.Deliver(seam.Func(d.begin))
	}
	return future
}

// dial is one call of [Loop.Dial]. It connects on the loop if it is given an IP address and the driver
// can, and otherwise on a goroutine, where package net can look up names and race address families.
type dial struct {
	loop    *Loop
	ctx     context.Context
	address string
	handler Handler
	settle  func(*Conn, error)
	record  *tracking.Record

	socket driver.Socket
	err    error

	// These are for connecting on the loop.
	to       netip.AddrPort
	node     list.Node[*dial]
	timer    timerwheel.Timer
	hadGrace bool
	unwatch  func() bool // stops watching ctx; nil unless it is connecting
}

func (d *dial) begin() {
	l := d.loop
	d.record = l.core.Resources().Begin(tracking.Dial, d.address)
	to, err := driver.ParseAddress(d.address)
	if err == nil && l.dials >= maxDials {
		err = fmt.Errorf("dial %s: %w", d.address, scheduler.ErrQueueFull)
	}
	if err = cmp.Or(err, d.cancelled()); err != nil {
		d.finish(err)
		return
	}
	l.dials++
	d.to = plainIP(to)
	// Only a goroutine can wait for a slot.
	if connector, ok := l.poller.(driver.Connector); ok && d.to.IsValid() && l.dialSlots.TryAcquire(1) {
		d.connectOnLoop(connector)
		return
	}
	deliver := l.core.Reserve()
	go func() {
		socket, err := d.connectBlocking(to)
		deliver(func() {
			l.dials--
			d.socket = socket
			d.finish(err)
		})
	}()
}

// plainIP returns the zero value for an address that package net has to interpret.
func plainIP(to driver.Address) netip.AddrPort {
	at, err := netip.ParseAddrPort(to.Name)
	if to.Network != "tcp" || err != nil || at.Addr().Zone() != "" || at.Addr().Unmap().IsUnspecified() {
		return netip.AddrPort{}
	}
	return at
}

func (d *dial) cancelled() error {
	return cmp.Or(context.Cause(d.ctx), d.loop.core.Stopped())
}

func (d *dial) connectBlocking(to driver.Address) (driver.Socket, error) {
	l := d.loop
	ctx, cancel := context.WithTimeout(d.ctx, l.cfg.DialTimeout)
	defer cancel()
	defer context.AfterFunc(l.dialling, cancel)()
	if err := l.dialSlots.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("dial %s: %w", to.Name, err)
	}
	defer l.dialSlots.Release(1)
	return l.network.Dial(ctx, to)
}

func (d *dial) connectOnLoop(connector driver.Connector) {
	l := d.loop
	d.node.Value = d
	l.connecting.PushBack(&d.node)
	l.core.Ref(1)
	l.core.ArmBy(&d.timer, l.core.After(l.cfg.DialTimeout), (*dialTimer)(d))
	d.unwatch = context.AfterFunc(d.ctx, func() {
		l.core.Deliver(seam.Func(func() { d.endConnect(context.Cause(d.ctx)) }))
	})
	var err error
	if d.socket, err = connector.Connect(d.to, !l.noKeepAlive, d.endConnect); err != nil {
		d.endConnect(err)
	}
}

// endConnect takes the first outcome of connectOnLoop: the driver's, the timeout or a cancellation.
func (d *dial) endConnect(err error) {
	if d.unwatch == nil {
		return
	}
	d.unwatch()
	d.unwatch = nil
	l := d.loop
	l.core.Disarm(&d.timer)
	l.core.Ref(-1)
	l.connecting.Remove(&d.node)
	l.dialSlots.Release(1)
	l.dials--
	if err != nil {
		err = &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(d.to), Err: err}
	}
	d.finish(err)
}

type dialTimer dial

// Run allows a grace period, as the connection may have been made while the loop was stalled.
func (t *dialTimer) Run() {
	d := (*dial)(t)
	if grace := d.loop.core.StallGrace(d.hadGrace); grace > 0 {
		d.hadGrace = true
		d.loop.core.ArmBy(&d.timer, d.loop.core.After(grace), t)
		return
	}
	d.endConnect(dialTimeoutError{})
}

// dialTimeoutError reads like package net's, and matches both errors that one may.
type dialTimeoutError struct{}

func (dialTimeoutError) Error() string   { return "i/o timeout" }
func (dialTimeoutError) Timeout() bool   { return true }
func (dialTimeoutError) Temporary() bool { return true }

func (dialTimeoutError) Is(err error) bool {
	return err == os.ErrDeadlineExceeded || err == context.DeadlineExceeded
}

func (d *dial) finish(err error) {
	d.err = err
	d.loop.core.Pend(d)
}

// Run settles the future, in the pending phase.
func (d *dial) Run() {
	l := d.loop
	if d.ctx.Err() == nil && l.core.Stopped() != nil {
		d.record.Abandon()
	}
	defer d.record.EnterLast().Leave()
	err := cmp.Or(d.cancelled(), d.err)
	if err == nil {
		d.settle(l.adopt(d.socket, &l.dialled, d.handler))
		return
	}
	if d.socket != nil {
		d.socket.Close()
	}
	tasks.SettleFor(d.ctx, l.Loop, func() { d.settle(nil, err) })
}
