package cluster

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/scheduler"
)

const shortHang = 200 * time.Millisecond

// onRealClock is for waits on locks, during which a virtual clock stands still.
func onRealClock(t *testing.T, cfg Config, test func(*rig.Rig, *fixture, *Listener)) {
	t.Helper()
	cfg.Workers, cfg.Supervision.HangTimeout = 2, shortHang
	r := rig.WithLogs(t)
	f, ln := serve(r, cfg, identify)
	test(r, f, ln)
}

func (f *fixture) spawn(worker int, body func(*scheduler.Task) (int, error)) {
	l := f.workers[worker].loop.Loop
	f.r.Must(l.Post(func() { scheduler.Go(context.Background(), l, body) }))
}

func calling(fn func()) func(*scheduler.Task) (int, error) {
	return func(*scheduler.Task) (int, error) { fn(); return 0, nil }
}

func awaitAsHolder(t *scheduler.Task) (int, error)  { _ = t.Sleep(time.Hour); return 0, nil }
func awaitElsewhere(t *scheduler.Task) (int, error) { _ = t.Sleep(time.Hour); return 0, nil }

// heldLocks each return a wait for a lock that is held, and what ends it.
var heldLocks = map[string]func() (wait, release func()){
	"Mutex": func() (wait, release func()) {
		var mu sync.Mutex
		mu.Lock()
		return func() { mu.Lock() }, mu.Unlock
	},
	"RWMutex to write": func() (wait, release func()) {
		var mu sync.RWMutex
		mu.RLock()
		return func() { mu.Lock() }, mu.RUnlock
	},
	"RWMutex to read": func() (wait, release func()) {
		var mu sync.RWMutex
		mu.Lock()
		return func() { mu.RLock() }, mu.Unlock
	},
	"Once": func() (wait, release func()) {
		return heldInCall(new(sync.Once).Do)
	},
	"singleflight": func() (wait, release func()) {
		var calls singleflight.Group
		return heldInCall(func(fn func()) { _, _, _ = calls.Do("key", func() (any, error) { fn(); return 0, nil }) })
	},
	"semaphore": func() (wait, release func()) {
		permits := semaphore.NewWeighted(1)
		permits.TryAcquire(1)
		return func() { _ = permits.Acquire(context.Background(), 1) }, func() { permits.Release(1) }
	},
}

func heldInCall(do func(func())) (wait, release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	go do(func() {
		close(entered)
		<-released
	})
	<-entered
	return func() { do(func() {}) }, func() { close(released) }
}

func TestLongWaitOnALockStopsTheClusterAndNamesTheHandlers(t *testing.T) {
	for name, hold := range heldLocks {
		t.Run(name, func(t *testing.T) {
			cfg := Config{DrainDelay: time.Hour, DrainTimeout: time.Hour, Loop: reactor.Config{StallThreshold: reactor.NoStallReports}}
			onRealClock(t, cfg, func(r *rig.Rig, f *fixture, _ *Listener) {
				wait, release := hold()
				defer release()
				for range 3 {
					f.spawn(1, awaitElsewhere)
				}
				f.spawn(1, awaitAsHolder)
				f.spawn(1, calling(wait))
				err := f.wait()
				expectIs(r, err, ErrDeadlock)
				expectMention(r, err, "worker 1", "by cluster.awaitAsHolder or cluster.awaitElsewhere")
				if log := r.Logged(); strings.Count(log, "\n") != 1 || !strings.Contains(log, "3 awaiting in cluster.awaitElsewhere") {
					r.Error("want one line, with the tasks that await")
				}
			})
		})
	}
}

func TestOtherWorkersDrainAfterADeadlockButNotForLong(t *testing.T) {
	onRealClock(t, Config{DrainTimeout: time.Hour}, func(r *rig.Rig, f *fixture, ln *Listener) {
		client := call(r, ln)
		healthy := answer(r, client)
		wait, release := heldLocks["Mutex"]()
		defer release()
		f.spawn(1-healthy, calling(wait))
		began := time.Now()
		rig.Receive(r, f.workers[healthy].Draining().Done())
		_, _ = io.Copy(io.Discard, client) // until it is aborted
		if kept := time.Since(began); kept < deadlockDrain {
			r.Errorf("the other worker's client was cut off after %v", kept)
		}
		err := f.wait()
		expectIs(r, err, ErrDeadlock)
		expectIs(r, err, ErrDrainTimeout)
		expectMention(r, err, "no task of its loop is awaiting")
	})
}

// contend keeps the caller waiting for a lock nearly all the time until done, but never for long.
func contend(done <-chan struct{}) {
	for !isClosed(done) {
		var mu sync.Mutex
		mu.Lock()
		time.AfterFunc(shortHang/20, mu.Unlock)
		mu.Lock() // until the timer unlocks it
	}
}

func TestLoopThatIsHeldOtherwiseIsNoDeadlock(t *testing.T) {
	for name, hold := range map[string]func(done <-chan struct{}){
		"a contended lock": contend,
		"a channel":        func(done <-chan struct{}) { <-done },
		"a WaitGroup": func(done <-chan struct{}) {
			var calls sync.WaitGroup
			calls.Go(func() { <-done })
			calls.Wait()
		},
		"a computation": func(done <-chan struct{}) {
			for !isClosed(done) { //nolint:revive // that is the point
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onRealClock(t, Config{}, func(r *rig.Rig, f *fixture, _ *Listener) {
				done := make(chan struct{})
				f.spawn(0, calling(func() { hold(done) }))
				r.Eventually("it has been held for long", func() bool { return f.workers[0].busy() > 3*shortHang })
				close(done)
				r.Must(f.shutDown())
			})
		})
	}
}

func TestHooksMayWaitLongForALock(t *testing.T) {
	var slow sync.Mutex
	takeTurns := func(*scheduler.Task, *Worker) error {
		slow.Lock()
		defer slow.Unlock()
		time.Sleep(2 * shortHang)
		return nil
	}
	onRealClock(t, Config{OnStart: takeTurns, OnStop: takeTurns}, func(r *rig.Rig, f *fixture, _ *Listener) {
		if err := f.shutDown(); errors.Is(err, ErrDeadlock) || strings.Contains(r.Logged(), "deadlocked") {
			r.Errorf("got %v", err)
		}
	})
}
