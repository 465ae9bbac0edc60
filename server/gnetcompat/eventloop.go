package gnetcompat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

// callCost is about what a queued call holds besides its data.
const callCost = 256

var errLoopEnded = fmt.Errorf("%w: %w", gneterrors.ErrEngineInShutdown, scheduler.ErrClosed)

// eventLoop is a worker as a [gnet.EventLoop], and the way to it from other goroutines.
type eventLoop struct {
	adapter     *Adapter
	rota        *reactor.Loop
	queuedBytes atomic.Int64
}

func (l *eventLoop) Execute(ctx context.Context, runnable gnet.Runnable) error {
	if runnable == nil {
		return gneterrors.ErrNilRunnable
	}
	return l.post(0, &job{run: func(*scheduler.Task) {
		if err := runnable.Run(ctx); errors.Is(err, gneterrors.ErrEngineShutdown) {
			l.adapter.shutDown()
		}
	}})
}

func (l *eventLoop) Close(c gnet.Conn) error {
	if d, ok := c.(*datagram); ok {
		return d.Close()
	}
	own, ok := c.(*conn)
	if !ok || own.loop != l {
		return fmt.Errorf("%w: the connection is not this event loop's", gneterrors.ErrInvalidNetConn)
	}
	if !l.onLoop() {
		return own.Close()
	}
	own.close(nil)
	return nil
}

func (*eventLoop) Register(context.Context, net.Addr) (<-chan gnet.RegisteredResult, error) {
	return nil, gneterrors.ErrUnsupportedOp
}

func (*eventLoop) Enroll(context.Context, net.Conn) (<-chan gnet.RegisteredResult, error) {
	return nil, gneterrors.ErrUnsupportedOp
}

func (*eventLoop) Schedule(context.Context, gnet.Runnable, time.Duration) error {
	return gneterrors.ErrUnsupportedOp
}

func (l *eventLoop) onLoop() bool { return tasks.Core(l.rota.Loop).OnLoop() }

// post queues j, which holds size bytes, from any goroutine. One call may be larger than the limit.
func (l *eventLoop) post(size int, j *job) error {
	cost, err := int64(size)+callCost, scheduler.ErrQueueFull
	if others := l.queuedBytes.Add(cost) - cost; others < int64(l.adapter.cfg.MaxQueued) {
		err = l.rota.Post(func() {
			l.queuedBytes.Add(-cost)
			l.start(j)
		})
	}
	if err != nil {
		l.queuedBytes.Add(-cost)
	}
	if errors.Is(err, scheduler.ErrClosed) {
		return errLoopEnded
	}
	return err
}

// deliver is post without the limit, for callers that bound themselves.
func (l *eventLoop) deliver(j *job) error {
	if !tasks.Core(l.rota.Loop).Deliver(seam.Func(func() { l.start(j) })) {
		return errLoopEnded
	}
	return nil
}

// start runs j at once, or after the task that is running.
func (l *eventLoop) start(j *job) { tasks.Start(l.rota.Loop, &j.task, j) }

func (l *eventLoop) crowded() bool { return l.queuedBytes.Load() > int64(l.adapter.cfg.MaxQueued/2) }

// awaitQueued returns once the calls that are queued now have run, or t is cancelled.
func (l *eventLoop) awaitQueued(t *scheduler.Task) error {
	var signal cond.Signal
	reached := false
	tasks.Core(l.rota.Loop).Deliver(seam.Func(func() {
		reached = true
		signal.Wake()
	}))
	return signal.Until(t, func() bool { return reached })
}
