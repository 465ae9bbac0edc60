package semaphore

import (
	"context"
	"errors"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

var errUnequalKey = errors.New("semaphore: the key does not equal itself")

// KeyedConfig describes a [Keyed]. A zero field takes its default.
type KeyedConfig struct {
	// PerKey describes the semaphore that each key has.
	PerKey Config
	// MaxKeys bounds the keys in use at once; others get [ErrTooManyKeys]. The default is 65,536.
	MaxKeys int
}

// Keyed is a [Semaphore] for each key, such as a client's address or a tenant. A key
// takes memory only while it has a holder or a waiter. It is safe from any goroutine.
type Keyed[K comparable] struct {
	keeper  keeper
	gates   map[K]*gate
	maxKeys int
}

// NewKeyed returns a keyed semaphore, or what is wrong with cfg.
func NewKeyed[K comparable](cfg KeyedConfig) (*Keyed[K], error) {
	var problems setting.Problems
	setting.Default(&problems, "MaxKeys", &cfg.MaxKeys, 1<<16)
	k := &Keyed[K]{gates: map[K]*gate{}, maxKeys: cfg.MaxKeys}
	k.keeper.cfg, k.keeper.review = cfg.PerKey.withDefaults(&problems), k.review
	if err := problems.Err(); err != nil {
		return nil, err
	}
	k.keeper.measureAs(metrics.NameOrCaller(cfg.PerKey.Name))
	return k, nil
}

func (k *Keyed[K]) at(key K) claimer {
	return func(weight int, mayWait bool) (*Permit, error) {
		k.keeper.mu.Lock()
		defer k.keeper.mu.Unlock()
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

func (k *Keyed[K]) review() {
	for _, g := range k.gates {
		g.review()
	}
}

// Stats returns the state of all keys together.
func (k *Keyed[K]) Stats() Stats { return k.keeper.stats() }
