package semaphore

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/scheduler"
)

func mustNew(t *testing.T, cfg Config) *Semaphore {
	s, err := New(cfg)
	must(t, err)
	return s
}

func TestGrantsThatRaceCancelsAndTimeoutsLoseNoPermit(t *testing.T) {
	const limit = 3
	s, loops := mustNew(t, Config{Limit: limit, Timeout: 200 * time.Microsecond}), startLoops(t, 2)
	defer loops.stop()
	var inside, granted atomic.Int64
	var callers sync.WaitGroup
	use := func(p *Permit, err error) {
		defer callers.Done()
		if err != nil {
			return
		}
		if granted.Add(1); inside.Add(2) > limit {
			t.Error("the limit was passed")
		}
		callers.Go(func() {
			inside.Add(-2)
			p.Release()
			p.Release()
		})
	}
	for range 300 {
		for i := range 12 {
			ctx, cancel := context.WithCancel(t.Context())
			callers.Add(1)
			switch l := loops.all[i%2]; i % 3 {
			case 0:
				spawn(t, ctx, l, func(task *scheduler.Task) { use(s.Acquire(task, 2)) })
			case 1:
				must(t, l.Post(func() { s.AcquireFunc(ctx, l, 2, use) }))
			default:
				go func() { use(s.AcquireBlocking(ctx, 2)) }()
			}
			t.Cleanup(cancel)
			if i > 3 {
				callers.Go(cancel)
			}
		}
		callers.Wait()
	}
	if got := s.Stats(); got != (Stats{Limit: limit}) || granted.Load() == 0 {
		t.Errorf("%+v after %d grants", got, granted.Load())
	}
}

func TestTryAcquireDoesNotJumpTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := mustNew(t, Config{Limit: 2})
		first, err := s.TryAcquire(1)
		must(t, err)
		waited := make(chan error)
		go func() {
			_, err := s.AcquireBlocking(t.Context(), 2)
			waited <- err
		}()
		synctest.Wait()
		if _, err := s.TryAcquire(1); !errors.Is(err, ErrQueueFull) {
			t.Errorf("behind a waiter: %v", err)
		}
		must(t, s.SetLimit(3))
		must(t, <-waited)
		first.Release()
		s.Close()
		if _, err := s.TryAcquire(1); !errors.Is(err, ErrClosed) || errors.Is(err, ErrRefused) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestCallbackThatPanicsReturnsItsPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, loops := mustNew(t, Config{Limit: 1}), startLoops(t, 1)
		defer loops.stop()
		var during Stats
		must(t, loops.all[0].Post(func() {
			s.AcquireFunc(t.Context(), loops.all[0], 1, func(*Permit, error) {
				during = s.Stats()
				panic("boom")
			})
		}))
		if synctest.Wait(); during.InUse != 1 || s.Stats().InUse != 0 {
			t.Errorf("%+v in the callback, and %+v after it", during, s.Stats())
		}
	})
}

func TestStoppedLoopGivesUpItsPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, loops := mustNew(t, Config{Limit: 1}), startLoops(t, 1)
		_, err := s.TryAcquire(1)
		must(t, err)
		must(t, loops.all[0].Post(func() {
			s.AcquireFunc(t.Context(), loops.all[0], 1, func(_ *Permit, failure error) { err = failure })
		}))
		synctest.Wait()
		if loops.stop(); !errors.Is(err, context.Canceled) || s.Stats().Waiting != 0 {
			t.Errorf("got %v and %+v", err, s.Stats())
		}
	})
}

func TestBadInputIsNamed(t *testing.T) {
	errOf := func(_ *Permit, err error) error { return err }
	_, noLimit := NewKeyed[int](KeyedConfig{})
	_, badQueue := New(Config{Limit: 1, Queue: -2})
	_, badKeys := NewKeyed[int](KeyedConfig{PerKey: Config{Limit: 1}, MaxKeys: -1})
	_, unnamed := New(Config{Limit: 1, Shared: true})
	_, twoLimits := New(Config{Limit: 1, MaxLimit: 2})
	_, pointers := NewKeyed[*int](KeyedConfig{PerKey: Config{Name: "a", Limit: 1, Shared: true}})
	floats, err := NewKeyed[float64](KeyedConfig{PerKey: Config{Limit: 1}})
	must(t, err)
	s := mustNew(t, Config{Limit: math.MaxInt})
	must(t, errOf(s.TryAcquire(math.MaxInt)))
	for want, err := range map[string]error{
		"Limit is 0": noLimit, "Queue is -2": badQueue, "MaxKeys is -1": badKeys, "Limit is -1": s.SetLimit(-1),
		"weight is 0": errOf(s.TryAcquire(0)), "queue is full": errOf(s.TryAcquire(math.MaxInt)),
		"needs a Name": unnamed, "MaxLimit is for": twoLimits, "across processes": pointers,
		"equal itself": errOf(floats.TryAcquire(math.NaN(), 1)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
