package ratelimit

import (
	"context"
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"pgregory.net/rapid"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/property"
)

var ctx = context.Background()

func made[T any](limiter T, err error) T {
	if err != nil {
		panic(err)
	}
	return limiter
}

func retryAfter(err error) time.Duration {
	if exceeded, ok := errors.AsType[*ExceededError](err); ok {
		return exceeded.RetryAfter
	}
	return 0
}

func TestEachKeyAgreesWithTheTokenBucketOfXTime(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			perSecond, burst := 1<<rapid.IntRange(0, 6).Draw(t, "rate"), rapid.IntRange(1, 9).Draw(t, "burst")
			k := made(NewKeyed[int](KeyedConfig{PerKey: Config{Name: "model", Rate: perSecond, Burst: burst}, MaxKeys: 3}))
			peers := map[int]*rate.Limiter{}
			for range 100 {
				time.Sleep(time.Duration(rapid.IntRange(0, 20).Draw(t, "pause")) * time.Second / 64) // exact in floating point
				key, weight := rapid.IntRange(0, 2).Draw(t, "key"), rapid.IntRange(1, burst).Draw(t, "weight")
				if peers[key] == nil {
					peers[key] = rate.NewLimiter(rate.Limit(perSecond), burst)
				}
				reserved := peers[key].ReserveN(time.Now(), weight)
				want := reserved.Delay()
				if want > 0 {
					reserved.Cancel()
				}
				if err := k.AllowBlocking(ctx, key, weight); retryAfter(err) != want || (err == nil) != (want == 0) {
					t.Fatalf("got %v, want a wait of %v", err, want)
				}
			}
		})
	})
}

func TestRetryAfterIsExactAndRefusalsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := made(New(Config{Name: "exact", Rate: 3, Per: time.Hour}))
		before := metrics.Rates()["exact"]
		first, second := l.AllowBlocking(ctx, 3), l.AllowBlocking(ctx, 2)
		time.Sleep(retryAfter(second) - 1)
		early := l.AllowBlocking(ctx, 2)
		time.Sleep(time.Nanosecond)
		if last := l.AllowBlocking(ctx, 2); first != nil || retryAfter(second) != 40*time.Minute || retryAfter(early) != 1 || last != nil {
			t.Errorf("got %v, %v, %v and %v", first, second, early, last)
		}
		if got := metrics.Rates()["exact"]; got.Allowed-before.Allowed != 2 || got.Refused-before.Refused != 2 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestCallersThatRaceForANewKeyShareOneBurst(t *testing.T) {
	const keys = 20_000
	k := made(NewKeyed[int](KeyedConfig{PerKey: Config{Name: "race", Rate: 1, Per: time.Hour}, MaxKeys: 4 * keys}))
	var allowed atomic.Int64
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for key := range keys {
				if k.AllowBlocking(ctx, key, 1) == nil {
					allowed.Add(1)
				}
			}
		})
	}
	if callers.Wait(); allowed.Load() != keys {
		t.Errorf("%d were allowed", allowed.Load())
	}
}

func TestFloodOfKeysTakesNoMemoryLocksNobodyOutAndFreesNoHeavyUser(t *testing.T) {
	const heavy = -1
	k := made(NewKeyed[int](KeyedConfig{PerKey: Config{Name: "flood", Rate: 5, Per: time.Hour}, MaxKeys: 100}))
	if err := k.AllowBlocking(ctx, heavy, 5); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for key := range 200_000 {
		if err := k.AllowBlocking(ctx, key, 1); err != nil {
			t.Fatalf("key %d: %v", key, err)
		}
	}
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > 64<<10 {
		t.Errorf("%d bytes were allocated", grown)
	}
	if err := k.AllowBlocking(ctx, heavy, 1); retryAfter(err) == 0 || metrics.Rates()["flood"].Evicted < 199_000 {
		t.Errorf("got %v, with %+v", err, metrics.Rates()["flood"])
	}
}

func TestBadInputIsNamed(t *testing.T) {
	config := func(cfg Config) error {
		_, err := New(cfg)
		return err
	}
	good := Config{Name: "good", Rate: 2}
	_, pointers := NewKeyed[*int](KeyedConfig{PerKey: good})
	_, tooMany := NewKeyed[int](KeyedConfig{PerKey: good, MaxKeys: math.MaxInt})
	ended, cancel := context.WithCancel(ctx)
	cancel()
	l := made(New(good))
	for want, err := range map[string]error{
		"needs a Name": config(Config{Name: " ", Rate: 1}), "Rate is 0": config(Config{Name: "a"}),
		"Per is -1s": config(Config{Name: "a", Rate: 1, Per: -time.Second}), "Burst is -1": config(Config{Name: "a", Rate: 1, Burst: -1}),
		"20 million": config(Config{Name: "a", Rate: math.MaxInt}), "50 years": config(Config{Name: "a", Rate: 1, Burst: math.MaxInt}),
		"type *int": pointers, "MaxKeys is": tooMany,
		"weight is 0": l.AllowBlocking(ctx, 0), "above the burst": l.AllowBlocking(ctx, math.MaxInt), "canceled": l.AllowBlocking(ended, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
