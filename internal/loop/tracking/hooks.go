package tracking

import "github.com/rota/rota/internal/base/list"

type event uint8

const (
	initEvent event = iota
	beforeEvent
	afterEvent
	destroyEvent
)

// Hooks are for init, before, after and destroy, in that order. Any may be nil.
type Hooks [destroyEvent + 1]func(Info)

type hookSet struct {
	hooks Hooks
	after uint64 // it missed the init of the ids up to this, and so hears nothing of them
}

type hookCall struct {
	hook func(Info)
	info Info
}

type hookSets struct {
	sets    []hookSet
	due     list.Ring[hookCall]
	calling bool
}

// AddHooks has hooks called for the resources that begin from now on.
func (t *Tracker) AddHooks(hooks Hooks) {
	t.hooks.sets = append(t.hooks.sets, hookSet{hooks, lastID.Load()})
}

// fire never calls one hook inside another: what a hook causes waits for it to return.
func (t *Tracker) fire(e event, r *Record) {
	h := &t.hooks
	for _, set := range h.sets {
		if hook := set.hooks[e]; hook != nil && r.id > set.after && !r.muted {
			h.due.Push(hookCall{hook, r.info()})
		}
	}
	if h.calling {
		return
	}
	h.calling = true
	defer func() { h.calling = false }()
	for h.due.Len() > 0 {
		call := h.due.Pop()
		t.host.Contain(func() { call.hook(call.info) })
	}
}
