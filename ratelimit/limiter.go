package ratelimit

import (
	"context"

	"github.com/rota/rota/internal/base/keyhash"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
)

// Limiter is one rate. It is safe from any goroutine.
type Limiter struct{ buckets buckets }

// New returns a limiter, or what is wrong with cfg.
func New(cfg Config) (*Limiter, error) {
	var problems setting.Problems
	pace := cfg.pace(&problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	l := new(Limiter)
	if err := l.buckets.init(cfg.Name, 1, pace); err != nil {
		return nil, err
	}
	l.buckets.join(cfg.Store, 1)
	return l, nil
}

// Allow takes weight from the rate, or returns an [*ExceededError] and takes nothing. It never waits for the
// rate, but it is an await: it is for t's own code, and fails if t was cancelled. With a [Store] it awaits
// the store's answer, and a call that is cancelled meanwhile may still count.
func (l *Limiter) Allow(t *scheduler.Task, weight int) error {
	if err := tasks.BeginAwait(t); err != nil {
		return err
	}
	return l.allow(caller{task: t}, weight)
}

// AllowBlocking is Allow for a plain goroutine. It fails once ctx has ended.
func (l *Limiter) AllowBlocking(ctx context.Context, weight int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.allow(caller{ctx: ctx}, weight)
}

func (l *Limiter) allow(c caller, weight int) error {
	at, err := l.buckets.open()
	if err != nil {
		return err
	}
	return l.buckets.take(c, at, &at.buckets[0], keyhash.Digest{}, weight)
}

// Keyed is a [Limiter] for each key, such as a client's address or a tenant. It is safe from any goroutine.
//
// It keeps a hash of each key, in a table of fixed size, and a key needs its place only until its burst has refilled.
// With more such keys than MaxKeys, it begins to forget those that have used the least, and never refuses a key for that.
type Keyed[K comparable] struct {
	buckets buckets
	hasher  keyhash.Hasher[K]
}

// NewKeyed returns a keyed limiter, or what is wrong with cfg. K is a string, an integer, a boolean,
// one of netip's addresses or prefixes, or an array or struct of those.
func NewKeyed[K comparable](cfg KeyedConfig) (*Keyed[K], error) {
	var problems setting.Problems
	pace := cfg.PerKey.pace(&problems)
	setting.Default(&problems, "MaxKeys", &cfg.MaxKeys, 1<<16)
	setting.AtMost(&problems, "MaxKeys", cfg.MaxKeys, mostKeys)
	hasher, err := keyhash.For[K]()
	problems.Add(err)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	k := &Keyed[K]{hasher: hasher}
	sets := (cfg.MaxKeys*placesPerKey + ways - 1) / ways
	if err := k.buckets.init(cfg.PerKey.Name, sets*ways, pace); err != nil {
		return nil, err
	}
	k.buckets.join(cfg.PerKey.Store, cfg.MaxKeys)
	return k, nil
}

// Allow is [Limiter.Allow] for key.
func (k *Keyed[K]) Allow(t *scheduler.Task, key K, weight int) error {
	if err := tasks.BeginAwait(t); err != nil {
		return err
	}
	return k.allow(caller{task: t}, key, weight)
}

// AllowBlocking is [Limiter.AllowBlocking] for key.
func (k *Keyed[K]) AllowBlocking(ctx context.Context, key K, weight int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return k.allow(caller{ctx: ctx}, key, weight)
}

func (k *Keyed[K]) allow(c caller, key K, weight int) error {
	at, err := k.buckets.open()
	if err != nil {
		return err
	}
	b, evicted := at.find(k.hasher.Sum(at.secret, key))
	if evicted {
		k.buckets.meter.Evicted.Add(1)
	}
	var digest keyhash.Digest
	if k.buckets.remote != nil {
		digest = k.hasher.Digest(key)
	}
	return k.buckets.take(c, at, b, digest, weight)
}
