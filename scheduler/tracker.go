package scheduler

import (
	"fmt"
	"strings"
	"time"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/tracking"
)

// Resource is one of a loop's asynchronous resources, at one moment.
type Resource struct {
	// ID is unique in the process. Trigger is the ID of the resource whose callback made this one, or 0.
	ID, Trigger uint64
	// Kind is "timeout", "interval", "immediate", "watcher", "tick", "microtask", "post", "hold", "future", "task",
	// "offload", "permit", "listener", "dial", "connection", "child" or, only in [Tracker.Alive], "untracked".
	// Detail is for people: an address or a name, if it has one.
	Kind, Detail string
	Age          time.Duration
	// KeepsAlive says that [Loop.Run] waits for it, and Running that the loop is inside one of its callbacks.
	KeepsAlive, Running bool
	// Internal says that Rota made it for its own use, as it does a server's connections.
	Internal bool
	// Stack is where it was made, without Rota's frames, in the form of a stack trace. What Rota makes
	// later on, such as the connection of a dial, has its trigger's.
	Stack string
}

// String returns one line, followed by the stack.
func (r Resource) String() string {
	var text strings.Builder
	text.WriteString(r.Kind)
	note := func(applies bool, words string) {
		if applies {
			text.WriteString(words)
		}
	}
	note(r.ID != 0, fmt.Sprint(" ", r.ID))
	note(r.Detail != "", " ("+r.Detail+")")
	note(true, fmt.Sprint(", age ", r.Age.Round(time.Millisecond)))
	note(r.Trigger != 0, fmt.Sprint(", triggered by ", r.Trigger))
	note(r.Internal, ", internal")
	note(r.Running, ", running")
	note(r.KeepsAlive, ", keeps the loop alive")
	for line := range strings.Lines(r.Stack) {
		text.WriteString("\n\t" + strings.TrimSuffix(line, "\n"))
	}
	return text.String()
}

// Hooks follow the lives of a loop's resources. Any may be nil.
//
// They run on the loop, never one inside another, and must not block or await. A panic in one is logged.
// What a hook schedules, and what that schedules in turn, calls no hooks.
type Hooks struct {
	// Init is called once, when a resource is made.
	Init func(Resource)
	// Before and After surround each of its callbacks, or each run of a task between two awaits,
	// however that ends. The pairs of different resources can nest.
	Before, After func(Resource)
	// Destroy is called once, after its last callback, or when the loop ends.
	Destroy func(Resource)
}

// Tracker knows a loop's asynchronous resources.
type Tracker struct {
	trackerHidden //nolint:unused // reached through package seam

	resources *tracking.Tracker
}

// Track has the loop keep account of its resources from now on, at a cost of some microseconds for each.
// Call it before anything else is scheduled, or first in a server's OnStart.
//
// It may be called again, to add hooks, which hear only of resources that are made afterwards.
func (l *Loop) Track(hooks Hooks) *Tracker {
	first := l.core.Resources() == nil
	if first {
		l.core.Track(tracking.NewTracker(tracking.Host{Deliver: l.core.Deliver, Contain: l.contain}))
	}
	l.core.Resources().AddHooks(tracking.Hooks{adapt(hooks.Init), adapt(hooks.Before), adapt(hooks.After), adapt(hooks.Destroy)})
	if first {
		l.startTracking()
	}
	t := &Tracker{resources: l.core.Resources()}
	*seam.Open(t) = trackerInternals{l}
	return t
}

func adapt(hook func(Resource)) func(tracking.Info) {
	if hook == nil {
		return nil
	}
	return func(info tracking.Info) { hook(Resource(info)) }
}

// Current returns the ID of the resource whose callback or task is running, or 0. It is loop-only.
func (t *Tracker) Current() uint64 { return t.resources.Current() }

// Alive returns the resources that are alive, oldest first, or none once the loop has ended. It is safe
// from any goroutine, and does not wait for the loop. If something that is older than the tracking keeps
// the loop alive, the first is of the kind "untracked".
func (t *Tracker) Alive() (all []Resource) {
	for _, info := range t.resources.Alive() {
		all = append(all, Resource(info))
	}
	return all
}

// String returns [Tracker.Alive] as text. It is safe from any goroutine.
func (t *Tracker) String() string {
	var text strings.Builder
	for _, r := range t.Alive() {
		fmt.Fprintln(&text, r)
	}
	return text.String()
}
