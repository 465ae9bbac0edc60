package scheduler

// A task that has an account is charged for its time on the loop. If such tasks are costly, and more are
// ready than fit in a turn, the rest are postponed, so that the loop goes on polling and serving cheap work.

import (
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/usage"
)

// postponedTask is ready, and counts as woken.
type postponedTask struct {
	task *Task
	wait *usage.Job
}

// postpone reports whether t, which has an account and was to resume, waits for a later turn instead.
func (t *Task) postpone() bool {
	l := t.loop
	inTime := l.postponed.Len() == 0 && l.core.Now()-l.core.PolledAt() < t.account.Turn()
	if inTime || !t.account.Costly() || t.err != nil || l.slices.until != 0 {
		return false
	}
	l.postponed.Push(postponedTask{t, t.account.Enqueue(usage.Loop)})
	return true
}

func (l *Loop) resumePostponed() {
	if l.postponed.Len() == 0 {
		return
	}
	for began := l.core.Clock(); l.postponed.Len() > 0; {
		next := l.postponed.Pop()
		next.wait.End()
		l.core.Call(seam.Func(next.task.resumeWoken))
		if l.core.Clock()-began >= next.wait.Account().Turn() {
			return
		}
	}
}

func (t *Task) chargeRun() {
	now := t.loop.core.Clock()
	t.account.Ran(now - t.chargedTo)
	t.chargedTo = now
}

func (*internals) Account(t *Task) *usage.Account { return t.account }

func (*internals) SetAccount(t *Task, account *usage.Account) {
	if t.account != nil || account != nil {
		t.changeAccount(account)
	}
}

func (t *Task) changeAccount(account *usage.Account) {
	if t.account != nil && t.loop.current == t {
		t.chargeRun()
	}
	t.account = account
	if account != nil {
		t.chargedTo = t.loop.core.Clock()
	}
}
