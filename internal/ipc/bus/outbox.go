package bus

import (
	"sync"
	"time"
)

// Outboxes lists the queues of messages that leave this process by another way than its link to the primary, while they are
// not empty. A connection must not move, nor the process end, ahead of what it has published. It is safe from any goroutine.
type Outboxes struct{ busy sync.Map }

// Outbox is one such queue.
type Outbox interface {
	// Flush calls done once all that is queued now has been sent, or has failed.
	Flush(done func())
}

// Add lists o.
func (all *Outboxes) Add(o Outbox) { all.busy.Store(o, nil) }

// Remove undoes Add.
func (all *Outboxes) Remove(o Outbox) { all.busy.Delete(o) }

// Flush is [Outbox.Flush] for all of them. It calls done on any goroutine, and perhaps at once.
func (all *Outboxes) Flush(done func()) {
	var flushes []Handler
	for o := range all.busy.Range {
		flushes = append(flushes, func(_ Message, done func(Reply)) { o.(Outbox).Flush(func() { done(Reply{}) }) })
	}
	Broadcast(flushes, Message{}, func(Reply) { done() })
}

// Wait blocks until they are flushed, or for at most 10 s.
func (all *Outboxes) Wait() {
	const limit = 10 * time.Second
	flushed := make(chan struct{})
	all.Flush(func() { close(flushed) })
	select {
	case <-flushed:
	case <-time.After(limit):
	}
}
