package reactor

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/loop/stall"
	"github.com/rota/rota/internal/loopio/acceptor"
	"github.com/rota/rota/internal/loopio/datagram"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/reactor/internal/tlsstream"
	"github.com/rota/rota/scheduler"
)

type hidden = seam.Hidden[internals] //nolint:unused // reached through package seam

// Loop is a [scheduler.Loop] that can listen and dial. Its connections and
// listeners keep it running.
type Loop struct {
	*scheduler.Loop
	hidden //nolint:unused // reached through package seam

	core    *core.Loop
	cfg     Config
	network driver.Network
	poller  driver.Poller
	checker driver.Checker // nil except under the simulator

	conns             list.List[*Conn]
	acceptors         []*acceptor.Acceptor
	udp               datagram.Host
	unflushed         list.Ring[*Conn]
	batch             batch
	accepted, dialled connGroup
	emptied           func() // called whenever the last connection has closed

	opening  opening
	received []byte   // lent by the driver to the running callback
	vectors  [][]byte // scratch for a send

	tlsHost  *tlsstream.Host
	refusals rate.Sometimes // of handshakes

	dialSlots   *semaphore.Weighted
	dials       int
	connecting  list.List[*dial] // those that connect on the loop
	noKeepAlive bool             // for those
	dialling    context.Context
	cancelDials context.CancelCauseFunc
	postedBytes atomic.Int64
	offLoop     offLoop

	started  atomic.Bool
	watchdog *stall.Watchdog
	flushLog func()
	counts   connCounts
	requests metrics.RequestMeter
}

// New returns a loop, which holds descriptors until it has run. It is safe from any goroutine.
func New(cfg Config) (*Loop, error) {
	cfg, network, cfgErr := cfg.withDefaults()
	log, flushLog := logqueue.Wrap(cfg.Logger)
	sched, err := scheduler.New(scheduler.Config{Logger: log, MaxPosted: cfg.MaxPosted, SliceBudget: cfg.SliceBudget, Debug: cfg.Debug})
	if err := errors.Join(cfgErr, err); err != nil {
		return nil, err
	}
	l := &Loop{
		Loop: sched, core: tasks.Core(sched), cfg: cfg, network: network, flushLog: flushLog,
		vectors: make([][]byte, 0, maxVectors+1), dialSlots: semaphore.NewWeighted(maxActiveDials),
		tlsHost: tlsstream.NewHost(sched, cfg.MaxHandshakes), refusals: rate.Sometimes{Interval: 10 * time.Second},
	}
	if l.poller, err = network.NewPoller(); err != nil {
		return nil, fmt.Errorf("make a loop: %w", err)
	}
	l.udp.Init(l.core, l.poller)
	l.accepted, l.dialled = connGroup{loop: l, core: l.core, throttles: true}, connGroup{loop: l, core: l.core}
	l.dialling, l.cancelDials = context.WithCancelCause(context.Background())
	*seam.Open(l) = internals{loop: l}
	var phase seam.Poller = ioPhase{l.poller, l}
	if checker, ok := network.(driver.Checker); ok {
		l.checker, phase = checker, checkedPhase{ioPhase{l.poller, l}}
	}
	l.core.SetPoller(phase)
	l.watchdog = stall.New(l.core.Meter(), l.core.Rouse, cfg.StallThreshold, sched.Logger())
	return l, nil
}

// Run is [scheduler.Loop.Run], with stall reports. In profiles, the loop and
// the goroutines that it starts have the label rota_loop, and a worker's also have worker.
func (l *Loop) Run(ctx context.Context) (err error) {
	if l.started.Swap(true) {
		return errors.New("reactor: Run was already called on this loop")
	}
	defer l.flushLog() // after the watchdog's last report
	l.watchdog.Run(ctx, func() { err = l.Loop.Run(ctx) })
	return err
}

// OnDeadlock has report called, off the loop, for each timeout that it spends waiting on one lock. It must precede Run.
func (p *internals) OnDeadlock(timeout time.Duration, report func(*stall.Deadlock)) {
	p.loop.watchdog.OnDeadlock(timeout, report)
}

// ioPhase is the loop as the scheduler's poller.
type ioPhase struct {
	driver.Poller
	loop *Loop
}

func (p ioPhase) owner() *Loop { return p.loop }

func (p ioPhase) Prepare() { p.loop.flushAll() }

func (p ioPhase) Dispatch() {
	p.Poller.Dispatch()
	p.Prepare()
}

func (p ioPhase) Abort(cause error) {
	p.loop.cancelDials(cause)
	for _, d := range p.loop.connecting.Values() {
		d.endConnect(cause)
	}
	for _, a := range p.loop.acceptors {
		a.Abort()
	}
	p.loop.udp.Abort(cause)
	for _, c := range p.loop.conns.Values() {
		c.noteAbandoned()
		c.Abort(cause)
	}
}

func (p ioPhase) Close() {
	// Handles are left only if a callback ended the loop's goroutine, as t.Fatal does.
	for _, d := range p.loop.connecting.Values() {
		d.socket.Close()
	}
	p.Abort(scheduler.ErrClosed)
	for _, c := range p.loop.conns.Values() {
		c.stream.Release(true)
	}
	p.Poller.Close()
}
