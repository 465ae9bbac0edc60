package semaphore

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rota/rota/internal/base/shm"
)

// service stands for the processes of one, each with its own view of real shared memory.
type service struct {
	testing.TB
	primary *shm.Region
}

type member struct {
	*shm.Region
	number int
}

func newService(t testing.TB) service {
	region, err := shm.Create()
	must(t, err)
	return service{t, region}
}

// start returns a worker, which serves unless release is 0.
func (s service) start(release int64) member {
	number, err := s.primary.Join()
	must(s, err)
	region, err := shm.Attach(int(s.primary.File().Fd()), number)
	must(s, err)
	s.primary.Activate(number, release)
	return member{region, number}
}

func (s service) semaphore(m member, cfg Config) *Semaphore {
	cfg.Name, cfg.Shared = "db", true
	sem, err := New(cfg)
	must(s, err)
	must(s, sem.keeper.shareIn(m.Region))
	return sem
}

func (s service) three(cfg Config) (all []*Semaphore) {
	for range 3 {
		all = append(all, s.semaphore(s.start(1), cfg))
	}
	return all
}

// queue returns once a caller waits. Its permit comes on the channel, or nil.
func queue(s *Semaphore, weight int) <-chan *Permit {
	before, granted := s.Stats().Waiting, make(chan *Permit, 1)
	go func() {
		p, _ := s.AcquireBlocking(context.Background(), weight)
		granted <- p
	}()
	for s.Stats().Waiting == before && len(granted) == 0 {
		time.Sleep(time.Millisecond)
	}
	return granted
}

func hold(t *testing.T, s *Semaphore, weight int) *Permit {
	t.Helper()
	p, err := s.TryAcquire(weight)
	must(t, err)
	return p
}

func TestSharedLimitIsNeverPassedAndNoPermitIsLost(t *testing.T) {
	const limit = 4
	all := newService(t).three(Config{Limit: limit, Timeout: time.Minute})
	var inside atomic.Int64
	var callers sync.WaitGroup
	for i := range 12 {
		callers.Go(func() {
			for turn := range 1500 {
				s, weight := all[i%3], 1+turn%3
				p, err := s.TryAcquire(weight)
				if err != nil {
					p, err = s.AcquireBlocking(t.Context(), weight)
				}
				if err != nil || inside.Add(int64(weight)) > limit {
					t.Errorf("the limit was passed, or %v", err)
					return
				}
				if turn%50 == 0 {
					time.Sleep(time.Microsecond)
				}
				inside.Add(-int64(weight))
				p.Release()
			}
		})
	}
	callers.Wait()
	hold(t, all[0], limit)
}

func TestHeavyWaiterIsNotStarvedByOtherProcesses(t *testing.T) {
	all := newService(t).three(Config{Limit: 2, Timeout: time.Minute})
	first := hold(t, all[0], 1)
	heavy := queue(all[1], 2)
	all[1].gate.retry() // it has just looked, however busy this machine is
	if _, err := all[2].TryAcquire(1); !errors.Is(err, ErrQueueFull) {
		t.Errorf("behind another process's waiter: %v", err)
	}
	first.Release()
	if <-heavy == nil {
		t.Error("it was refused")
	}
}

func TestPermitsAndPlaceOfAReapedProcessReturn(t *testing.T) {
	s := newService(t)
	dead := s.start(1)
	hold(t, s.semaphore(dead, Config{Limit: 3}), 3)
	waiter := queue(s.semaphore(s.start(1), Config{Limit: 3, Timeout: time.Minute}), 3)
	if len(waiter) > 0 {
		t.Fatal("it did not wait")
	}
	must(t, s.primary.Leave(dead.number))
	if <-waiter == nil {
		t.Error("it was refused")
	}
}

func TestSuspendedProcessLosesItsPlaceInLine(t *testing.T) {
	all := newService(t).three(Config{Limit: 1, Timeout: time.Minute})
	first, suspended := hold(t, all[0], 1), queue(all[1], 1)
	all[1].keeper.mu.Lock()
	first.Release()
	next := <-queue(all[2], 1)
	all[1].keeper.mu.Unlock()
	if next.Release(); next == nil || <-suspended == nil {
		t.Error("a waiter was refused")
	}
}

func TestLimitChangesWithAReleaseOnceThatServes(t *testing.T) {
	s := newService(t)
	old := s.semaphore(s.start(1), Config{Limit: 2})
	want := func(when string, limit int, of *Semaphore) {
		t.Helper()
		if got, olds := of.Stats().Limit, old.Stats().Limit; got != limit || olds != limit {
			t.Errorf("%s: the limit is %d, and in the old worker %d, want %d", when, got, olds, limit)
		}
	}
	must(t, old.SetLimit(3))
	want("a replacement", 3, s.semaphore(s.start(1), Config{Limit: 2}))
	starting := s.start(0)
	next := s.semaphore(starting, Config{Limit: 5})
	want("starting", 3, next)
	hold(t, old, 3)
	s.primary.Activate(starting.number, 2)
	want("serving", 5, next)
	must(t, old.SetLimit(9))
	want("set by a worker that drains", 5, next)
	hold(t, next, 2)
	if _, err := next.TryAcquire(1); !errors.Is(err, ErrQueueFull) {
		t.Errorf("the old worker's permits did not count: %v", err)
	}
}

func TestLimitThatThePrimarySetsAfterAReloadHoldsUntilTheNext(t *testing.T) {
	s := newService(t)
	inPrimary := s.semaphore(member{s.primary, 0}, Config{Limit: 2})
	for release := range int64(3) {
		starting := s.start(0)
		inWorker := s.semaphore(starting, Config{Limit: 5})
		s.primary.Activate(starting.number, release+2)
		want := 5
		if release < 2 {
			want = 9 + int(release)
			must(t, inPrimary.SetLimit(want)) // before the worker's first use
		}
		if got := inWorker.Stats().Limit; got != want {
			t.Errorf("after reload %d the limit is %d, want %d", release+1, got, want)
		}
	}
}

func TestLimitThatAStartingWorkerSetsHoldsOnceItServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		old := s.semaphore(s.start(1), Config{Limit: 2})
		want := func(when string, limit int) {
			t.Helper()
			if time.Sleep(time.Second); old.Stats().Limit != limit {
				t.Errorf("%s: the limit is %d, want %d", when, old.Stats().Limit, limit)
			}
		}
		setOnStart := func(limits ...int) member {
			starting := s.start(0)
			sem := s.semaphore(starting, Config{Limit: 5})
			for _, limit := range limits {
				must(t, sem.SetLimit(limit))
			}
			return starting
		}
		setter := setOnStart(8, 9)
		want("starting", 2)
		sibling := s.semaphore(s.start(2), Config{Limit: 5}) // which is the first of its release to use it
		s.primary.Activate(setter.number, 2)
		want("serving", 9)

		must(t, sibling.SetLimit(20))
		s.primary.Activate(setOnStart(9).number, 2)
		want("a replacement", 20)

		s.primary.Activate(setOnStart(7).number, 3)
		want("a release that has yet to use it", 7)

		late := setOnStart(6)
		s.semaphore(s.start(4), Config{Limit: 5})
		s.primary.Activate(late.number, 3)
		want("a release that has been replaced", 5)
	})
}

func TestSharedLimitThatIsFoundHoldsForAllAndOutlastsAReload(t *testing.T) {
	s := newService(t)
	all := s.three(Config{})
	var callers sync.WaitGroup
	for i := range 90 {
		callers.Go(func() {
			for end := time.Now().Add(time.Minute); all[i%3].Stats().Limit <= firstLimit && time.Now().Before(end); {
				p, _ := all[i%3].AcquireBlocking(t.Context(), 1)
				time.Sleep(20 * time.Millisecond)
				p.Release()
			}
		})
	}
	callers.Wait()
	found := all[0].Stats().Limit
	if next := s.semaphore(s.start(0), Config{}); found == firstLimit || all[1].Stats().Limit != found || next.Stats().Limit != found {
		t.Errorf("it found %d, and the others have %+v and %+v", found, all[1].Stats(), next.Stats())
	}
}

func TestSharedLimitIsFoundForSlowCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const latency = 10 * time.Second // at any concurrency
		all, random := newService(t).three(Config{}), rand.New(rand.NewPCG(1, 2))
		for range 2000 {
			if p, err := all[random.IntN(3)].TryAcquire(1); err == nil {
				defer time.AfterFunc(latency, p.Release).Stop()
			}
			if all[0].Stats().Limit >= 4*firstLimit {
				return
			}
			time.Sleep(latency / 50)
		}
		t.Errorf("after the time of 40 calls, the limit is %d", all[0].Stats().Limit)
	})
}

func TestKeysAreSharedApart(t *testing.T) {
	s := newService(t)
	var all []*Keyed[string]
	for range 2 {
		k, err := NewKeyed[string](KeyedConfig{PerKey: Config{Name: "tenants", Limit: 1, Shared: true}})
		must(t, err)
		must(t, k.keeper.shareIn(s.start(1).Region))
		all = append(all, k)
	}
	for i := range 5000 { // enough that keys meet in buckets
		key := strings.Repeat("k", i%50) + string(rune(i+256))
		p, err := all[i%2].TryAcquire(key, 1)
		must(t, err)
		if _, err := all[1-i%2].TryAcquire(key, 1); !errors.Is(err, ErrQueueFull) {
			t.Fatalf("a second holder of %q: %v", key, err)
		}
		if i%2 == 0 {
			p.Release()
		}
	}
	if len(all[0].gates) != 0 || len(all[1].gates) != 2500 {
		t.Errorf("they keep %d and %d keys", len(all[0].gates), len(all[1].gates))
	}
}

func TestTwoSharedLimitsUnderOneNameAreRefused(t *testing.T) {
	s := newService(t)
	m := s.start(1)
	s.semaphore(m, Config{Limit: 1})
	other := mustNew(t, Config{Name: "db", Limit: 2, Shared: true})
	if err := other.keeper.shareIn(m.Region); err == nil || !strings.Contains(err.Error(), "a Name of its own") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkAcquireAndRelease(b *testing.B) {
	all := newService(b).three(Config{Limit: 8})
	for _, other := range all[1:] {
		_, err := other.TryAcquire(1)
		must(b, err)
	}
	local, _ := New(Config{Limit: 8})
	found, _ := New(Config{})
	for name, s := range map[string]*Semaphore{"shared": all[0], "local": local, "found": found} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, err := s.TryAcquire(1)
				if err != nil {
					b.Fatal(err)
				}
				p.Release()
			}
		})
	}
}
