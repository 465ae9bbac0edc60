package redis

import (
	"context"
	"errors"
	"sync"
	"time"
)

// probeInterval is the pause between attempts to reach a server that has failed.
const probeInterval = 100 * time.Millisecond

var errQueueFull = errors.New("too many calls are waiting for it")

// call is one request to the server, which waits in a batcher.
type call interface {
	// size is its share of the batcher's limits.
	size() int
	// fail reports that it got no answer.
	fail(error)
}

// batcher sends calls in order, all those that came during one round trip in the next. After a failure
// it refuses calls at once, until a probe succeeds. It holds a goroutine only while it is busy.
type batcher[C call] struct {
	client              *Client
	timeout             time.Duration // for a call, from when it was added
	maxQueued, maxBatch int           // as sums of sizes; one call always fits
	// send answers every call, or else none and returns an error. An empty batch is a probe.
	send func(context.Context, []C) error
	// outage and recovery are the log's messages.
	outage, recovery string

	mu      sync.Mutex
	queue   []waiting[C]
	queued  int
	running bool
	down    error // nil while the server answers
}

type waiting[C call] struct {
	call     C
	deadline time.Time
}

// add queues c, or returns why it cannot. It never blocks.
func (b *batcher[C]) add(c C) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.down != nil:
		return b.down
	case len(b.queue) > 0 && b.queued+c.size() > b.maxQueued:
		return b.client.unavailable(errQueueFull)
	case !b.running && !b.client.spawn(b.run):
		return b.client.unavailable(errClosed)
	}
	b.running = true
	b.queue = append(b.queue, waiting[C]{c, time.Now().Add(b.timeout)})
	b.queued += c.size()
	return nil
}

func (b *batcher[C]) run() {
	for {
		batch, deadline := b.next()
		if batch == nil {
			return
		}
		if err := b.sendBy(deadline, batch); err != nil {
			b.failAll(batch, b.client.unavailable(err))
			if !b.awaitRecovery() {
				return
			}
		}
	}
}

// next takes a batch from the queue. If there is none, run must return.
func (b *batcher[C]) next() (batch []C, deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.queue, b.running = nil, false
		return nil, deadline
	}
	deadline = b.queue[0].deadline
	size := 0
	for _, w := range b.queue {
		if batch != nil && size+w.call.size() > b.maxBatch {
			break
		}
		batch, size = append(batch, w.call), size+w.call.size()
	}
	clear(b.queue[:len(batch)])
	b.queue, b.queued = b.queue[len(batch):], b.queued-size
	return batch, deadline
}

func (b *batcher[C]) sendBy(deadline time.Time, batch []C) error {
	ctx, cancel := context.WithDeadline(b.client.ctx, deadline)
	defer cancel()
	return b.send(ctx, batch)
}

// failAll fails batch and everything behind it.
func (b *batcher[C]) failAll(batch []C, err error) {
	b.mu.Lock()
	behind := b.queue
	b.queue, b.queued, b.down = nil, 0, err
	b.mu.Unlock()
	if b.client.ctx.Err() == nil {
		b.client.log.Warn(b.outage, "error", err)
	}
	for _, c := range batch {
		c.fail(err)
	}
	for _, w := range behind {
		w.call.fail(err)
	}
}

// awaitRecovery probes the server until it answers in time. It reports false if the client is closed first.
func (b *batcher[C]) awaitRecovery() bool {
	for pause(b.client.ctx, probeInterval) {
		// Connecting takes several round trips, so Ping does it, under the longer timeout.
		if b.client.Ping(b.client.ctx) == nil && b.sendBy(time.Now().Add(b.timeout), nil) == nil {
			b.mu.Lock()
			b.down = nil
			b.mu.Unlock()
			b.client.log.Info(b.recovery)
			return true
		}
	}
	return false
}

// pause sleeps for d, and reports false if ctx ends first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
