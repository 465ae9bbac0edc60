package redis

import (
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/rota/rota/internal/base/ratestore"
)

// A charge beyond maxQueuedCharges gets no answer. A full batch holds the server for a few milliseconds.
const maxQueuedCharges, maxBatchCharges = 16384, 512

// probe tests that the server can write, which one that is full or a replica cannot. No user's rate has an empty name.
var probe = ratestore.Charge{Rate: ratestore.Rate{MaxKeys: 1}, Cost: time.Second, Depth: time.Second}

// rates is a client's [ratestore.Store]. The charges that come during one round trip share the next. After a
// failure no charge waits, until a probe succeeds. It holds a goroutine only while it is busy.
type rates struct {
	client *Client
	redis  *goredis.Client // its own connection, so that rates never wait behind topics

	mu      sync.Mutex
	queue   []charge
	running bool
	down    bool
}

type charge struct {
	ratestore.Charge
	asked time.Time
	done  func(ratestore.Answer)
}

func (r *rates) Take(c ratestore.Charge, done func(ratestore.Answer)) {
	if !r.enqueue(charge{c, time.Now(), done}) {
		done(ratestore.Answer{})
	}
}

func (r *rates) enqueue(c charge) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down || len(r.queue) == maxQueuedCharges {
		return false
	}
	if !r.running && !r.client.spawn(r.run) {
		return false
	}
	r.queue, r.running = append(r.queue, c), true
	return true
}

func (r *rates) run() {
	for batch := r.nextBatch(); batch != nil; batch = r.nextBatch() {
		if err := r.send(batch); err != nil {
			r.giveUp(batch)
			r.awaitRecovery(err)
		}
	}
}

// nextBatch returns nil if the queue is empty, and then run must return.
func (r *rates) nextBatch() (batch []charge) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queue) == 0 {
		r.queue, r.running = nil, false
		return nil
	}
	n := min(len(r.queue), maxBatchCharges)
	batch, r.queue = r.queue[:n:n], r.queue[n:]
	return batch
}

// giveUp leaves batch, and every charge behind it, to the instance's own rate.
func (r *rates) giveUp(batch []charge) {
	r.mu.Lock()
	batch = append(batch, r.queue...)
	r.queue, r.down = nil, true
	r.mu.Unlock()
	for _, c := range batch {
		c.done(ratestore.Answer{})
	}
}

// awaitRecovery returns once the server answers in time, or the client is closed.
func (r *rates) awaitRecovery(cause error) {
	c := r.client
	if c.ctx.Err() != nil {
		return
	}
	c.log.Warn("rates fall back to this instance's own", "error", c.describe(cause))
	for c.pause() {
		// Connecting takes several round trips, so the ping does it, under the longer timeout.
		if r.redis.Ping(c.ctx).Err() == nil && r.send([]charge{{probe, time.Now(), func(ratestore.Answer) {}}}) == nil {
			r.mu.Lock()
			r.down = false
			r.mu.Unlock()
			c.log.Info("rates hold for all instances again")
			return
		}
	}
}
