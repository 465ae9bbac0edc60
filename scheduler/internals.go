package scheduler

import (
	"cmp"
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

// internals is what Rota's other packages need of tasks, and users do not. Package
// internal/loopio/tasks is its only caller, and documents each method.
type internals struct{ loop *Loop }

func (p *internals) Core() *core.Loop { return &p.loop.core }
func (p *internals) Current() *Task   { return p.loop.current }

func (p *internals) SettleFor(ctx context.Context, settle func()) { p.loop.settleFor(ctx, settle) }

func (p *internals) Start(t *Task, body seam.TaskBody) {
	p.loop.prepareTask(t, body)
	if p.loop.current == nil {
		t.resume()
	} else {
		t.wake()
	}
}

func (*internals) MayAwait(t *Task) error       { return t.mayAwait() }
func (*internals) BeginAwait(t *Task) error     { return t.beginAwait() }
func (*internals) Suspend(t *Task) error        { return t.suspend() }
func (*internals) SuspendInQueue(t *Task) error { return t.suspendFor(metrics.Queue) }
func (*internals) Park(t *Task)                 { t.park(metrics.Dependency) }
func (*internals) NextTurn(t *Task) error       { return t.nextTurn() }
func (*internals) Wake(t *Task)                 { t.wake() }
func (*internals) Cancel(t *Task, cause error)  { t.cancel(cause) }
func (*internals) Cancelled(t *Task) error      { return t.err }
func (*internals) Crash(recovered any) error    { return newPanicError(recovered) }
func (*internals) Unwanted(t *Task) bool        { return t.unwanted && !t.shielded }

func (*internals) SetTimeline(t *Task, timeline *metrics.Timeline) { t.timeline = timeline }

func (*internals) SetUnwanted(t *Task, unwanted bool) {
	t.unwanted = unwanted
	if unwanted {
		t.wake()
	}
}

func (*internals) SetLabel(t *Task, label *string) {
	if t.label != label {
		t.label = label
		t.loop.core.Meter().SetLabel(label)
	}
}

func (*internals) CarryOn(ctx context.Context, t *Task, pool *Pool, fn func() error) error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	return t.awaitPool(ctx, cmp.Or(pool, t.loop.pools.blocking), "stream", fn)
}
