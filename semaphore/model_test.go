package semaphore

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/rota/rota/internal/testing/property"
	"github.com/rota/rota/scheduler"
)

var errUndecided = errors.New("still waiting")

// caller is one call of Acquire, in the model and for real.
type caller struct {
	key, weight int
	due         time.Time
	want        error // errUndecided, nil while it holds, or why it was refused
	released    bool

	cancel context.CancelFunc
	result chan error
	got    error
	permit *Permit
}

// model is a keyed semaphore, written as plainly as can be.
type model struct {
	cfg     KeyedConfig
	closed  bool
	callers []*caller
}

func (m *model) state(key int) (inUse int, queue []*caller) {
	for _, c := range m.callers {
		switch {
		case c.key != key || c.released:
		case c.want == nil:
			inUse += c.weight
		case errors.Is(c.want, errUndecided):
			queue = append(queue, c)
		}
	}
	return inUse, queue
}

const modelKeys = 3

func (m *model) totals() (stats Stats, keys int) {
	stats.Limit = m.cfg.PerKey.Limit
	for key := range modelKeys {
		inUse, queue := m.state(key)
		stats.InUse, stats.Waiting, keys = stats.InUse+inUse, stats.Waiting+len(queue), keys+min(inUse, 1)
	}
	return stats, keys
}

func (m *model) arrive(c *caller) {
	inUse, queue := m.state(c.key)
	switch _, keys := m.totals(); {
	case m.closed:
		c.want = ErrClosed
	case inUse == 0 && keys == m.cfg.MaxKeys:
		c.want = ErrTooManyKeys
	case c.weight > m.cfg.PerKey.Limit:
		c.want = ErrTooHeavy
	case len(queue) == 0 && inUse+c.weight <= m.cfg.PerKey.Limit:
	case len(queue) >= m.cfg.PerKey.Queue:
		c.want = ErrQueueFull
	default:
		c.want = errUndecided
	}
	m.callers = append(m.callers, c)
}

// refuse fails the waiters that match, and grants what then fits.
func (m *model) refuse(why error, match func(*caller) bool) {
	for _, c := range m.callers {
		if errors.Is(c.want, errUndecided) && match(c) {
			c.want = why
		}
	}
	for key := range modelKeys {
		inUse, queue := m.state(key)
		for _, c := range queue {
			if inUse += c.weight; inUse > m.cfg.PerKey.Limit {
				break
			}
			c.want = nil
		}
	}
}

func TestAgainstAModel(t *testing.T) {
	property.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkAgainstModel) })
}

func checkAgainstModel(t *rapid.T) {
	const timeout = 10 * time.Second
	m := &model{cfg: KeyedConfig{MaxKeys: 2, PerKey: Config{
		Limit: rapid.IntRange(1, 4).Draw(t, "limit"), Timeout: timeout, FullWaits: true,
		Queue: rapid.SampledFrom([]int{NoQueue, 1, 3, 8}).Draw(t, "queue"),
	}}}
	sem, err := NewKeyed[int](m.cfg)
	must(t, err)
	loops := startLoops(t, 2)
	defer loops.stop()
	defer sem.Close()

	sleepUntil := func(end time.Time) {
		time.Sleep(time.Until(end))
		synctest.Wait()
		for _, next := range m.callers {
			m.refuse(ErrTimeout, func(c *caller) bool { return c == next && !c.due.After(end) })
		}
	}
	acquire := func(t *rapid.T) {
		sleepUntil(time.Now().Add(time.Millisecond)) // so that no two waits end at once
		ctx, cancel := context.WithCancel(context.Background())
		c := &caller{
			key: rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "key"), weight: rapid.IntRange(1, 3).Draw(t, "weight"),
			due: time.Now().Add(timeout), cancel: cancel, result: make(chan error, 1), got: errUndecided,
		}
		m.arrive(c)
		done := func(p *Permit, err error) { c.permit = p; c.result <- err }
		l := loops.all[rapid.IntRange(0, 1).Draw(t, "loop")]
		switch rapid.SampledFrom([]string{"task", "callback", "goroutine"}).Draw(t, "from") {
		case "task":
			spawn(t, ctx, l, func(task *scheduler.Task) { done(sem.Acquire(task, c.key, c.weight)) })
		case "callback":
			must(t, l.Post(func() { sem.AcquireFunc(ctx, l, c.key, c.weight, done) }))
		default:
			go func() { done(sem.AcquireBlocking(ctx, c.key, c.weight)) }()
		}
	}
	pick := func(t *rapid.T, want error) *caller {
		matching := slices.DeleteFunc(slices.Clone(m.callers), func(c *caller) bool { return !errors.Is(c.want, want) })
		if len(matching) == 0 {
			t.Skip()
		}
		return matching[rapid.IntRange(0, len(matching)-1).Draw(t, "caller")]
	}
	t.Repeat(map[string]func(*rapid.T){
		"acquire": acquire, "acquire more": acquire,
		"release, perhaps again": func(t *rapid.T) {
			c := pick(t, nil)
			c.released = true
			c.permit.Release()
			m.refuse(nil, func(*caller) bool { return false })
		},
		"cancel": func(t *rapid.T) {
			c := pick(t, errUndecided)
			c.cancel()
			m.refuse(context.Canceled, func(other *caller) bool { return other == c })
		},
		"time out": func(t *rapid.T) { sleepUntil(pick(t, errUndecided).due) },
		"set the limit": func(t *rapid.T) {
			limit := rapid.IntRange(1, 4).Draw(t, "limit")
			must(t, sem.SetLimit(limit))
			m.cfg.PerKey.Limit = limit
			m.refuse(ErrTooHeavy, func(c *caller) bool { return c.weight > limit })
		},
		"close": func(t *rapid.T) {
			if len(m.callers) < 12 {
				t.Skip()
			}
			sem.Close()
			m.closed = true
			m.refuse(ErrClosed, func(*caller) bool { return true })
		},
		"": func(t *rapid.T) {
			synctest.Wait()
			for i, c := range m.callers {
				if len(c.result) > 0 {
					c.got = <-c.result
				}
				if !errors.Is(c.got, c.want) {
					t.Fatalf("caller %d got %v, want %v", i, c.got, c.want)
				}
			}
			if want, keys := m.totals(); sem.Stats() != want || len(sem.gates) != keys {
				t.Fatalf("%+v with %d keys, want %+v with %d", sem.Stats(), len(sem.gates), want, keys)
			}
		},
	})
}
