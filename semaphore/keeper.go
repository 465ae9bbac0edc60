package semaphore

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/loop/tracking"
	"github.com/rota/rota/internal/metrics"
)

// The lease is how long the process that finds a shared limit may release nothing before another takes over, and
// starts afresh. With slow calls a process releases seldom, so it lasts for many of them, within these bounds.
const (
	latenciesPerLease           = 16
	shortestLease, longestLease = 2 * time.Second, 10 * time.Minute
)

var errFindsItsLimit = errors.New("semaphore: it finds its own limit, which cannot be set")

// Stats is a semaphore's state at one moment. For a [Keyed], Limit is that of
// each key, and the rest are totals. If it is shared, the rest are this process's.
type Stats struct {
	// Limit is the weight that may be held.
	Limit int
	// InUse is the weight that is held. It can pass a limit that was lowered.
	InUse int
	// Waiting is the number of waiters.
	Waiting int
}

// keeper holds the lock and the rules of one gate, or of one for each key.
type keeper struct {
	mu             sync.Mutex
	cfg            Config // its Limit is what this process asks for
	limit          int    // the one in force
	closed         bool
	inUse, waiting int
	eachGate       func(func(*gate))
	meter          *metrics.SemaphoreMeter
	tracked        map[*Permit]*tracking.Record // those held for tracked loops
	finder         *finder                      // nil if the limit was given

	buckets int         // that it needs in shared memory; 0 unless it has yet to be shared
	region  *shm.Region // nil unless it is shared with other processes
	counts  *shm.Counts
	slowest time.Duration // of the latencies that were timed lately
}

func (k *keeper) init(cfg Config, buckets int, eachGate func(func(*gate))) error {
	k.cfg, k.eachGate, k.meter = cfg, eachGate, metrics.SemaphoreNamed(cfg.Name)
	if cfg.Limit == 0 {
		k.finder = newFinder(cfg.MaxLimit)
		k.cfg.Limit = k.finder.current()
		k.meter.Adaptive.Store(true)
	}
	k.limit = k.cfg.Limit
	k.meter.Limit.Store(int64(k.limit))
	if !cfg.Shared {
		return nil
	}
	k.buckets = buckets
	shm.Want(cfg.Name)
	return k.shareIn(shm.Current())
}

// shareIn moves the counts to region, unless that is nil.
func (k *keeper) shareIn(region *shm.Region) error {
	if region == nil {
		return nil
	}
	counts, err := region.OpenCounts(k.cfg.Name, k.buckets, k.settings())
	k.buckets = 0
	if err != nil {
		return fmt.Errorf("semaphore: sharing %q: %w", k.cfg.Name, err)
	}
	k.region, k.counts = region, counts
	k.meter.Shared.Store(true)
	k.agree()
	return nil
}

func (k *keeper) settings() shm.Settings { return shm.Settings{int64(k.cfg.Limit)} }

// lock also catches up with what other processes have changed.
func (k *keeper) lock() {
	k.mu.Lock()
	if k.buckets > 0 && k.inUse == 0 {
		// A primary makes its semaphores before it has a region. Its workers make the same, and fail with this error.
		_ = k.shareIn(shm.Current())
	}
	if k.counts != nil {
		k.agree()
	}
}

// agree enforces the limit that all processes have. One that another process has found becomes this one's own, so it outlasts a reload.
func (k *keeper) agree() {
	limit := int(k.counts.Agree(k.settings())[0])
	if k.finder != nil && limit != k.cfg.Limit {
		k.finder.follow(limit)
		k.cfg.Limit = k.finder.current()
	}
	k.enforce(limit)
}

func (k *keeper) unlock() { k.mu.Unlock() }

func (k *keeper) enforce(limit int) {
	if limit != k.limit {
		k.limit = limit
		k.meter.Limit.Store(int64(limit))
		k.eachGate((*gate).review)
	}
}

// heaviest returns the largest weight that can be granted.
func (k *keeper) heaviest() int {
	if k.finder != nil {
		return k.cfg.MaxLimit
	}
	return k.limit
}

func (k *keeper) setLimit(limit int) error {
	if k.finder != nil {
		return errFindsItsLimit
	}
	if limit < 1 {
		return fmt.Errorf("a semaphore's Limit is %d: it must be at least 1", limit)
	}
	k.lock()
	defer k.unlock()
	k.change(limit)
	return nil
}

func (k *keeper) change(limit int) {
	k.cfg.Limit = limit
	if k.counts == nil {
		k.enforce(limit)
		return
	}
	k.counts.Change(k.settings())
	k.agree()
}

// startTiming returns nil unless the finder wants to time a permit that was just granted.
func (k *keeper) startTiming(inUse int) *timing {
	if k.finder == nil {
		return nil
	}
	return k.finder.granted(time.Now(), inUse)
}

// endTiming follows the release of a permit. t may be nil.
func (k *keeper) endTiming(t *timing) {
	if k.finder == nil {
		return
	}
	now := time.Now()
	if k.counts != nil && !k.counts.Lead(k.lease(t, now)) {
		k.finder.follow(k.limit)
		return
	}
	if t != nil {
		t.end(now)
	}
	k.finder.advance(now)
	if k.finder.current() != k.cfg.Limit {
		k.change(k.finder.current())
	}
}

// lease notes the latency of t, which may be nil, and returns the lease that suits it.
func (k *keeper) lease(t *timing, now time.Time) time.Duration {
	if t != nil {
		k.slowest = max(now.Sub(t.start), k.slowest-k.slowest/8)
	}
	return min(max(latenciesPerLease*k.slowest, shortestLease), longestLease)
}

func (k *keeper) close() {
	k.lock()
	defer k.unlock()
	k.closed = true
	k.eachGate((*gate).review)
}

func (k *keeper) stats() Stats {
	k.lock()
	defer k.unlock()
	return Stats{Limit: k.limit, InUse: k.inUse, Waiting: k.waiting}
}
