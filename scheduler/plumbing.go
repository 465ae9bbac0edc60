package scheduler

import (
	"cmp"
	"context"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

// plumbing is what Rota's other packages need of tasks, and users do not. Package
// internal/loopio/tasks is its only caller, and documents each method.
type plumbing struct {
	*core.Loop
	loop *Loop
}

func (p *plumbing) Core() *core.Loop { return &p.loop.core }
func (p *plumbing) Current() *Task   { return p.loop.current }

func (p *plumbing) SettleFor(ctx context.Context, settle func()) { p.loop.settleFor(ctx, settle) }

func (p *plumbing) Start(t *Task, body seam.TaskBody) {
	p.loop.prepareTask(t, body)
	if p.loop.current == nil {
		t.resume()
	} else {
		t.wake()
	}
}

func (*plumbing) MayAwait(t *Task) error       { return t.mayAwait() }
func (*plumbing) BeginAwait(t *Task) error     { return t.beginAwait() }
func (*plumbing) Suspend(t *Task) error        { return t.suspend() }
func (*plumbing) SuspendInQueue(t *Task) error { return t.suspendFor(metrics.Queue) }
func (*plumbing) Park(t *Task)                 { t.park(metrics.Dependency) }
func (*plumbing) NextTurn(t *Task) error       { return t.nextTurn() }
func (*plumbing) Wake(t *Task)                 { t.wake() }
func (*plumbing) Cancel(t *Task, cause error)  { t.cancel(cause) }
func (*plumbing) Cancelled(t *Task) error      { return t.err }
func (*plumbing) Crash(recovered any) error    { return newPanicError(recovered) }
func (*plumbing) Deserted(t *Task) bool        { return t.unwanted && !t.shielded }

func (*plumbing) SetTimeline(t *Task, timeline *metrics.Timeline) { t.timeline = timeline }

func (*plumbing) SetDeserted(t *Task, unwanted bool) {
	t.unwanted = unwanted
	if unwanted {
		t.wake()
	}
}

func (*plumbing) SetRoute(t *Task, label *string) {
	if t.label != label {
		t.label = label
		t.loop.core.Meter().SetRoute(label)
	}
}

func (*plumbing) CarryOn(ctx context.Context, t *Task, pool *Pool, fn func() error) error {
	if err := t.mayAwait(); err != nil {
		return err
	}
	return t.awaitPool(ctx, cmp.Or(pool, t.loop.pools.blocking), "stream", fn)
}
