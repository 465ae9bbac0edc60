package semaphore

import (
	"context"
	"errors"

	"github.com/rota/rota/internal/base/keyhash"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/base/shm"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

var errUnequalKey = errors.New("semaphore: the key does not equal itself")

// KeyedConfig describes a [Keyed]. A zero field takes its default.
type KeyedConfig struct {
	// PerKey describes the semaphore that each key has.
	PerKey Config
	// MaxKeys bounds the keys in use at once in a process; others get [ErrTooManyKeys]. The default is 65,536.
	MaxKeys int
}

// Keyed is a [Semaphore] for each key, such as a client's address or a tenant. A key
// takes memory only while it has a holder or a waiter. It is safe from any goroutine.
type Keyed[K comparable] struct {
	keeper  keeper
	gates   map[K]*gate
	maxKeys int
	hasher  keyhash.Hasher[K] // if it is shared
}

// NewKeyed returns a keyed semaphore, or what is wrong with cfg. If it is shared, K is a string,
// an integer, a boolean, one of netip's addresses or prefixes, or an array or struct of those.
func NewKeyed[K comparable](cfg KeyedConfig) (*Keyed[K], error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxKeys", &cfg.MaxKeys, 1<<16)
	k := &Keyed[K]{gates: map[K]*gate{}, maxKeys: cfg.MaxKeys}
	perKey := cfg.PerKey.withDefaults(&problems)
	if perKey.Limit == 0 {
		problems.Add(errors.New("a keyed semaphore's Limit is 0: it must be at least 1"))
	}
	if perKey.Shared {
		var err error
		k.hasher, err = keyhash.For[K]()
		problems.Add(err)
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	perKey.Name = metrics.NameOrCaller(perKey.Name)
	if err := k.keeper.init(perKey, shm.KeyedBuckets, k.eachGate); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keyed[K]) at(key K) claimer {
	return func(weight int, mayWait bool) (*Permit, error) {
		k.keeper.lock()
		defer k.keeper.unlock()
		if g := k.gates[key]; g != nil {
			return g.claim(weight, mayWait)
		}
		switch same := key; {
		case key != same: // a NaN could never be deleted from the map
			return nil, errUnequalKey
		case len(k.gates) >= k.maxKeys && !k.keeper.closed:
			k.keeper.meter.Refuse(metrics.TooManyKeys)
			return nil, ErrTooManyKeys
		}
		g := &gate{keeper: &k.keeper, idle: func() { delete(k.gates, key) }}
		if k.keeper.region != nil {
			g.key = k.hasher.Sum(k.keeper.region.Secret(), key)
		}
		p, err := g.claim(weight, mayWait)
		if err == nil {
			k.gates[key] = g
		}
		return p, err
	}
}

// Acquire is [Semaphore.Acquire] for key.
func (k *Keyed[K]) Acquire(t *scheduler.Task, key K, weight int) (*Permit, error) {
	return k.at(key).inTask(t, weight)
}

// AcquireFunc is [Semaphore.AcquireFunc] for key.
func (k *Keyed[K]) AcquireFunc(ctx context.Context, l *scheduler.Loop, key K, weight int, fn func(*Permit, error)) {
	k.at(key).inCallback(ctx, l, weight, fn)
}

// AcquireBlocking is [Semaphore.AcquireBlocking] for key.
func (k *Keyed[K]) AcquireBlocking(ctx context.Context, key K, weight int) (*Permit, error) {
	return k.at(key).blocking(ctx, weight)
}

// TryAcquire is [Semaphore.TryAcquire] for key.
func (k *Keyed[K]) TryAcquire(key K, weight int) (*Permit, error) { return k.at(key).atOnce(weight) }

// SetLimit is [Semaphore.SetLimit] for every key.
func (k *Keyed[K]) SetLimit(limit int) error { return k.keeper.setLimit(limit) }

// Close is [Semaphore.Close] for every key.
func (k *Keyed[K]) Close() { k.keeper.close() }

func (k *Keyed[K]) eachGate(visit func(*gate)) {
	for _, g := range k.gates {
		visit(g)
	}
}

// Stats returns the state of all keys together.
func (k *Keyed[K]) Stats() Stats { return k.keeper.stats() }
