package backpressure

import (
	"cmp"
	"fmt"
	"io"

	"github.com/rota/rota/internal/base/list"
	"github.com/rota/rota/internal/loopio/cond"
	"github.com/rota/rota/scheduler"
)

// Map returns fn's result for each value of from, in order. Each call is a task
// of its own, and at most limit are running or waiting to be read. They overlap
// where they await: to use more cores, have fn call [scheduler.Compute].
//
// The first call that fails cancels the others, and its error is the next result.
// t's cancellation or end cancels them too.
func Map[In, Out any](t *scheduler.Task, from Source[In], limit int, fn func(*scheduler.Task, In) (Out, error)) Source[Out] {
	m := &mapped[In, Out]{from: from, limit: limit, fn: fn, group: newTaskGroup(t), owner: t}
	if limit < 1 {
		m.failed = fmt.Errorf("backpressure: Map's limit is %d: it must be at least 1", limit)
		return m
	}
	m.failed = mayAwait(t)
	if m.failed != nil {
		return m
	}
	m.group.start(m.dispatch, func(err error) {
		m.end = cmp.Or(err, io.EOF)
		m.results.Wake()
	})
	return m
}

type mapped[In, Out any] struct {
	from  Source[In]
	limit int
	fn    func(*scheduler.Task, In) (Out, error)
	group *taskGroup
	owner *scheduler.Task

	calls         list.List[*call[Out]]
	count, bytes  int // of the calls
	memory        memAccount
	results, room cond.Signal
	end           error // what follows the calls; nil while more may come
	failed        error
}

type call[Out any] struct {
	node   list.Node[*call[Out]]
	bytes  int
	result Out
	done   bool
}

func (m *mapped[In, Out]) dispatch(t *scheduler.Task) error {
	return pump(t, m.from, func(t *scheduler.Task, v In) error {
		m.begin(owned(v))
		return m.room.Until(t, func() bool { return m.count < m.limit })
	})
}

func (m *mapped[In, Out]) begin(v In) {
	c := new(call[Out])
	c.node.Value = c
	m.calls.PushBack(&c.node)
	m.count++
	size, _ := length(v)
	m.resize(c, size)
	m.group.start(func(t *scheduler.Task) (err error) {
		if err = t.Err(); err == nil {
			c.result, err = m.fn(t, v)
		}
		return err
	}, func(err error) {
		c.done = true
		if err != nil && m.failed == nil {
			m.failed = err
			m.group.cancel(err)
		}
		size, _ := length(c.result)
		m.resize(c, size)
		m.results.Wake()
	})
}

func (m *mapped[In, Out]) resize(c *call[Out], bytes int) {
	m.bytes, c.bytes = m.bytes+bytes-c.bytes, bytes
	if m.group.ctx.Err() == nil { // or the owner may have ended
		m.memory.set(m.owner, m.bytes)
	}
}

func (m *mapped[In, Out]) Next(t *scheduler.Task) (v Out, err error) {
	if err := mayAwait(t); err != nil {
		return v, err
	}
	err = m.results.Until(t, func() bool {
		first := m.calls.Front()
		return m.failed != nil || first == nil && m.end != nil || first != nil && first.Value.done
	})
	err = cmp.Or(err, m.failed)
	if err != nil || m.count == 0 {
		return v, cmp.Or(err, m.end)
	}
	c := m.calls.PopFront().Value
	m.count--
	m.memory.account.Moved(c.bytes)
	m.resize(c, 0)
	m.room.Wake()
	return c.result, nil
}

func (m *mapped[In, Out]) Stop(t *scheduler.Task, cause error) {
	if mayAwait(t) != nil {
		return
	}
	m.group.cancel(cause)
	m.group.join(t)
	m.memory.release()
	m.from.Stop(t, cause)
}
