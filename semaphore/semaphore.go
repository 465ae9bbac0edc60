package semaphore

import (
	"context"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/scheduler"
)

// Semaphore is a weighted, first-in first-out limit. It is safe from any goroutine.
type Semaphore struct {
	keeper keeper
	gate   gate
}

// New returns a semaphore, or what is wrong with cfg.
func New(cfg Config) (*Semaphore, error) {
	var problems setting.Problems
	cfg = cfg.withDefaults(&problems)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	cfg.Name = metrics.NameOrCaller(cfg.Name)
	s := new(Semaphore)
	s.gate.keeper = &s.keeper
	if err := s.keeper.init(cfg, 1, func(visit func(*gate)) { visit(&s.gate) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Semaphore) claim(weight int, mayWait bool) (*Permit, error) {
	s.keeper.lock()
	defer s.keeper.unlock()
	return s.gate.claim(weight, mayWait)
}

// Acquire awaits a permit. If it fails, by one of this package's errors or
// because t was cancelled, nothing is held.
func (s *Semaphore) Acquire(t *scheduler.Task, weight int) (*Permit, error) {
	return claimer(s.claim).inTask(t, weight)
}

// AcquireFunc is Acquire for a callback on l, and is loop-only. It calls fn
// exactly once, never at once. If fn panics, its permit is released.
func (s *Semaphore) AcquireFunc(ctx context.Context, l *scheduler.Loop, weight int, fn func(*Permit, error)) {
	claimer(s.claim).inCallback(ctx, l, weight, fn)
}

// AcquireBlocking is Acquire for a plain goroutine. It must never be called on a loop.
func (s *Semaphore) AcquireBlocking(ctx context.Context, weight int) (*Permit, error) {
	return claimer(s.claim).blocking(ctx, weight)
}

// TryAcquire is Acquire that fails with [ErrQueueFull] where that would wait.
func (s *Semaphore) TryAcquire(weight int) (*Permit, error) { return claimer(s.claim).atOnce(weight) }

// SetLimit changes the limit. Permits that are held stay valid. Waiters who are
// heavier than the new limit fail with [ErrTooHeavy]. If it is shared, the change holds in
// every process, until the next reload. In a worker that is still starting, it takes effect once that
// serves, unless the release's Limit has been changed already. It fails for a semaphore that finds its own limit.
func (s *Semaphore) SetLimit(limit int) error { return s.keeper.setLimit(limit) }

// Close fails all waiters, and all later calls, with [ErrClosed]. Permits that are held stay valid.
// Other processes are not affected.
func (s *Semaphore) Close() { s.keeper.close() }

// Stats returns the semaphore's state.
func (s *Semaphore) Stats() Stats { return s.keeper.stats() }
