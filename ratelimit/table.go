package ratelimit

// A bucket is one word: the time at which it is full again (the generic cell rate algorithm). So it
// needs no lock, and a process that dies leaves it whole. Processes of different releases share
// these layouts: to change one, give it a new shm.Kind.

import (
	"sync/atomic"
	"time"
)

// ways is the number of places that a key can have in a table. With four places for each of
// MaxKeys, about one set in a million is too full before that many keys are in use.
const ways, placesPerKey = 16, 4

// bucket is the state of one key.
type bucket struct {
	key    atomic.Uint64 // its hash
	fullAt atomic.Int64  // since the table's epoch
}

type table struct {
	buckets []bucket
	epoch   time.Time
}

// take returns 0 if it took weight from b, and otherwise how long that has to wait.
func (t *table) take(b *bucket, p pace, weight int) time.Duration {
	cost, depth := p.cost(weight), p.depth()
	for {
		was := b.fullAt.Load()
		now := time.Since(t.epoch) // after the load, so that it is no earlier than the last taker's
		debt := max(time.Duration(was)-now, 0)
		switch {
		case debt > depth+time.Millisecond: // an earlier release had a slower rate; the margin is for processes' clocks
			b.fullAt.CompareAndSwap(was, int64(now+depth))
		case debt+cost > depth:
			return debt + cost - depth
		case b.fullAt.CompareAndSwap(was, int64(now+debt+cost)):
			return 0
		}
	}
}

// correct gives refund back to b, but leaves it full no sooner than fullAt.
func (t *table) correct(b *bucket, refund time.Duration, fullAt time.Time) {
	for {
		was := b.fullAt.Load()
		if b.fullAt.CompareAndSwap(was, max(was-int64(refund), int64(fullAt.Sub(t.epoch)))) {
			return
		}
	}
}

// find returns key's bucket. A new key gets the one in its set that is nearest to full, so a flood of
// keys neither locks others out nor frees a heavy user. evicted says that it was not full yet.
//
// If a bucket changes hands just as its last key returns, that one call is charged to the new key.
func (t *table) find(key uint64) (_ *bucket, evicted bool) {
	set := t.buckets[key%uint64(len(t.buckets)/ways)*ways:][:ways]
	for {
		if b := lookUp(set, key); b != nil {
			return b, false
		}
		var fullest *bucket
		var itsKey uint64
		var itsTime int64
		for i := range set {
			b := &set[i]
			if owner, at := b.key.Load(), b.fullAt.Load(); fullest == nil || at < itsTime {
				fullest, itsKey, itsTime = b, owner, at
			}
		}
		// Another caller with this key may have placed it meanwhile, and a second bucket would be a second burst.
		if lookUp(set, key) == nil && fullest.key.CompareAndSwap(itsKey, key) {
			now := int64(time.Since(t.epoch))
			return fullest, fullest.fullAt.CompareAndSwap(itsTime, now) && itsTime > now
		}
	}
}

func lookUp(set []bucket, key uint64) *bucket {
	for i := range set {
		if set[i].key.Load() == key {
			return &set[i]
		}
	}
	return nil
}
