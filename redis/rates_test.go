//go:build unix

package redis

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/ratestore"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/scheduler"
)

var rateTime = flag.Duration("rate-time", 300*time.Millisecond, "how long each measurement of a shared rate lasts")

func (s *site) limiter(c *Client, cfg ratelimit.Config) *ratelimit.Keyed[string] {
	cfg.Name, cfg.Store = s.Name(), c.Rates()
	return must(ratelimit.NewKeyed[string](ratelimit.KeyedConfig{PerKey: cfg}))
}

// allowed counts how many of n calls for key pass, dealt in turn to the limiters.
func (s *site) allowed(n int, key string, limiters ...*ratelimit.Keyed[string]) (count int) {
	for i := range n {
		err := limiters[i%len(limiters)].AllowBlocking(s.Context(), key, 1)
		if err == nil {
			count++
		} else if _, exceeded := errors.AsType[*ratelimit.ExceededError](err); !exceeded {
			s.Fatal(err)
		}
	}
	return count
}

var fourADay = ratelimit.Config{Rate: 4, Per: 24 * time.Hour}

func TestInstancesShareEachKeysBurst(t *testing.T) {
	s := newSite(t)
	a, b := s.limiter(s.connect(Config{}), fourADay), s.limiter(s.connect(Config{}), fourADay)
	for _, key := range []string{"ann", "", "a b\r\nFLUSHALL\r\n", strings.Repeat("x", 1<<20)} {
		if n := s.allowed(20, key, a, b); n != 4 {
			t.Errorf("%.20q was allowed %d calls", key, n)
		}
	}
	late := s.limiter(s.connect(Config{}), fourADay)
	exceeded, _ := errors.AsType[*ratelimit.ExceededError](late.AllowBlocking(t.Context(), "ann", 2))
	if exceeded == nil || exceeded.RetryAfter.Round(time.Hour) != 12*time.Hour {
		t.Errorf("a new instance got %v", exceeded)
	}
	if n := s.allowed(20, "ann", s.limiter(s.connect(Config{Prefix: "other:"}), fourADay)); n != 4 {
		t.Errorf("another service was allowed %d calls", n)
	}
}

func TestRefusedWeightTakesNothing(t *testing.T) {
	s := newSite(t)
	a, b := s.limiter(s.connect(Config{}), fourADay), s.limiter(s.connect(Config{}), fourADay)
	s.Must(a.AllowBlocking(t.Context(), "ann", 2))
	if b.AllowBlocking(t.Context(), "ann", 3) == nil {
		t.Error("5 of 4 were allowed")
	}
	s.Must(b.AllowBlocking(t.Context(), "ann", 2))
}

func TestNewReleaseDoesNotServeOutTheOldDebt(t *testing.T) {
	s := newSite(t)
	s.allowed(4, "ann", s.limiter(s.connect(Config{}), fourADay))
	faster := s.limiter(s.connect(Config{}), ratelimit.Config{Rate: 100, Burst: 1})
	s.Eventually("a call at the new rate", func() bool { return s.allowed(1, "ann", faster) == 1 })
}

func TestFloodIsRefusedWithoutTheServer(t *testing.T) {
	s := newSite(t)
	a, b := s.limiter(s.connect(Config{}), fourADay), s.limiter(s.connect(Config{}), fourADay)
	s.allowed(4, "ann", a)
	s.allowed(1, "ann", b)
	s.Kill()
	if n := s.allowed(1000, "ann", a, b); n != 0 || s.Logged() != "" {
		t.Errorf("%d were allowed, or the server was asked", n)
	}
}

func TestKeysAreBoundedAndExpire(t *testing.T) {
	s := newSite(t)
	instance := func() *ratelimit.Keyed[string] {
		cfg := ratelimit.Config{Name: "n", Rate: 4, Per: time.Hour, Store: s.connect(Config{}).Rates()}
		return must(ratelimit.NewKeyed[string](ratelimit.KeyedConfig{PerKey: cfg, MaxKeys: 50}))
	}
	a := instance()
	s.allowed(4, "heavy", a)
	for i := range 500 {
		if s.allowed(1, strconv.Itoa(i), a) != 1 {
			t.Fatalf("key %d was locked out", i)
		}
	}
	if s.allowed(1, "heavy", instance()) != 0 {
		t.Error("the flood freed a heavy user")
	}
	keys := must(s.admin.Keys(t.Context(), "*").Result())
	if len(keys) != 1 {
		t.Fatalf("the keys are %q", keys)
	}
	size, life := s.admin.ZCard(t.Context(), keys[0]).Val(), s.admin.TTL(t.Context(), keys[0]).Val()
	if size != 50 || life.Round(10*time.Minute) != time.Hour {
		t.Errorf("%d buckets are kept for %v", size, life)
	}
}

func TestRatesFallBackAndReturn(t *testing.T) {
	for name, outage := range map[string]func(*site) (end func()){
		"killed": func(s *site) func() {
			s.Kill()
			return s.Restart
		},
		"suspended": func(s *site) func() {
			s.Process.Signal(syscall.SIGSTOP)
			return func() { s.Process.Signal(syscall.SIGCONT) }
		},
		"full": func(s *site) func() {
			s.Must(s.admin.ConfigSet(s.Context(), "maxmemory", "1").Err())
			return func() { s.Must(s.admin.ConfigSet(s.Context(), "maxmemory", "0").Err()) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, cfg := newSite(t), Config{RateTimeout: 250 * time.Millisecond}
			a, b := s.limiter(s.connect(cfg), fourADay), s.limiter(s.connect(cfg), fourADay)
			end, began := outage(s), time.Now()
			for i := range 200 {
				if n := s.allowed(20, fmt.Sprint("during", i), a, b); n != 8 {
					t.Fatalf("two instances alone allowed %d calls", n)
				}
			}
			if took := time.Since(began); took > 40*cfg.RateTimeout {
				t.Errorf("calls went on waiting for the server: %v", took)
			}
			if n := metrics.Rates()[t.Name()].Fallbacks; n < 200*8 {
				t.Errorf("%d fallbacks were counted", n)
			}
			s.AwaitLog("rates fall back")
			end()
			key := 0
			s.Eventually("a shared rate", func() bool {
				key++
				return s.allowed(20, fmt.Sprint("after", key), a, b) == 4
			})
			s.AwaitLog("rates hold for all instances again")
		})
	}
}

func TestChargesBeyondTheQueueAreAnsweredAtOnce(t *testing.T) {
	s := newSite(t)
	c := s.connect(Config{})
	s.Process.Signal(syscall.SIGSTOP)
	const calls = 3 * maxQueuedCharges
	var answered atomic.Int64
	for range calls {
		c.rates.Take(probe, func(ratestore.Answer) { answered.Add(1) })
	}
	if waiting := calls - answered.Load(); waiting > maxQueuedCharges+maxBatchCharges {
		t.Errorf("%d calls wait", waiting)
	}
	c.Close()
	if answered.Load() != calls {
		t.Errorf("%d of %d calls were answered", answered.Load(), calls)
	}
}

func TestLoopRunsOnWhileATaskAwaitsTheServer(t *testing.T) {
	s := newSite(t)
	limiter := must(ratelimit.New(ratelimit.Config{Name: "loop", Rate: 10, Store: s.connect(Config{}).Rates()}))
	s.Process.Signal(syscall.SIGSTOP)
	loop := must(scheduler.New(scheduler.Config{Logger: s.Logger}))
	ctx, cancel := context.WithCancel(t.Context())
	var results []error
	for _, ctx := range []context.Context{ctx, t.Context()} {
		scheduler.Go(ctx, loop, func(task *scheduler.Task) (bool, error) {
			err := limiter.Allow(task, 1)
			results = append(results, err)
			s.Process.Signal(syscall.SIGCONT)
			return true, nil
		})
	}
	loop.SetTimeout(20*time.Millisecond, cancel)
	s.Must(loop.Run(t.Context()))
	if len(results) != 2 || !errors.Is(results[0], context.Canceled) || results[1] != nil {
		t.Errorf("the tasks got %v", results)
	}
}

// On a busy machine callers may not use the whole rate, so the share that they got is only logged.
func TestSharedRateIsNeverExceeded(t *testing.T) {
	for _, load := range []struct{ keys, rate, burst int }{{1, 20_000, 2000}, {1, 100, 10}, {1000, 2, 2}} {
		for _, instances := range []int{1, 4} {
			t.Run(fmt.Sprintf("%d keys at %d on %d instances", load.keys, load.rate, instances), func(t *testing.T) {
				s := newSite(t)
				var allowed atomic.Int64
				var callers sync.WaitGroup
				began := time.Now()
				for range instances {
					limiter := s.limiter(s.connect(Config{}), ratelimit.Config{Rate: load.rate, Burst: load.burst})
					for first := range 256 / instances {
						callers.Go(func() {
							start := first * 37 // each calls at least once, however late it begins
							for i := start; i == start || time.Since(began) < *rateTime; i++ {
								if limiter.AllowBlocking(t.Context(), strconv.Itoa(i%load.keys), 1) == nil {
									allowed.Add(1)
								} else {
									time.Sleep(2 * time.Millisecond)
								}
							}
						})
					}
				}
				callers.Wait()
				due := int64(load.keys * (load.burst + int(time.Since(began).Seconds()*float64(load.rate))))
				t.Logf("%d of %d were allowed: %.2f%%", allowed.Load(), due, 100*float64(allowed.Load())/float64(due))
				if n := allowed.Load(); n == 0 || n > due+due/1000 {
					t.Errorf("%d were allowed, of %d", n, due)
				}
			})
		}
	}
}
