package ratelimit

import (
	"net/netip"
	"testing"
	"time"

	"github.com/rota/rota/internal/base/shm"
)

// inWorker moves s to a new member of primary's region, which serves.
func inWorker(primary *shm.Region, release int64, s *buckets) {
	number := made(primary.Join())
	primary.Activate(number, release)
	made(s.moveTo(made(shm.Attach(int(primary.File().Fd()), number))))
}

func TestKeyHasOneBucketInAllProcessesAndThroughAReload(t *testing.T) {
	primary := made(shm.Create())
	for i, release := range []int64{1, 1, 2, 2} {
		k := made(NewKeyed[string](KeyedConfig{PerKey: Config{Name: "logins", Rate: 3, Per: time.Hour}}))
		inWorker(primary, release, &k.buckets)
		if err := k.AllowBlocking(ctx, "ann", 1); (retryAfter(err) > 19*time.Minute) != (i == 3) {
			t.Errorf("call %d: %v", i, err)
		}
		if err := k.AllowBlocking(ctx, string(rune('a'+i)), 3); err != nil {
			t.Errorf("another key: %v", err)
		}
	}
}

func TestNewReleaseChangesTheRateForAllWithoutServingOutTheOldDebt(t *testing.T) {
	primary := made(shm.Create())
	old, next := made(New(Config{Name: "mail", Rate: 1, Per: 24 * time.Hour})), made(New(Config{Name: "mail", Rate: 1, Per: time.Hour}))
	inWorker(primary, 1, &old.buckets)
	if err := old.AllowBlocking(ctx, 1); err != nil {
		t.Fatal(err)
	}
	inWorker(primary, 2, &next.buckets)
	for _, l := range []*Limiter{next, old} {
		if wait := retryAfter(l.AllowBlocking(ctx, 1)); wait.Round(10*time.Minute) != time.Hour {
			t.Errorf("the wait is %v", wait)
		}
	}
}

func BenchmarkShared(b *testing.B) {
	primary, cfg := made(shm.Create()), Config{Name: "fast", Rate: 20_000_000, Burst: 1 << 30}
	plain, keyed := made(New(cfg)), made(NewKeyed[netip.Prefix](KeyedConfig{PerKey: cfg}))
	inWorker(primary, 1, &plain.buckets)
	inWorker(primary, 1, &keyed.buckets)
	client := netip.MustParsePrefix("192.0.2.1/32")
	for name, allow := range map[string]func() error{
		"plain": func() error { return plain.AllowBlocking(ctx, 1) },
		"keyed": func() error { return keyed.AllowBlocking(ctx, client, 1) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := allow(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
