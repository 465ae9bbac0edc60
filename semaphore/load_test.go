package semaphore

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// dependency serves a number of calls at a time, and queues the rest. It finishes a call whose client has left.
type dependency struct {
	mu      sync.Mutex
	freeAt  []time.Time // of each slot
	latency time.Duration
	varies  bool // exponentially
	random  *rand.Rand
}

func newDependency(slots int, latency time.Duration) *dependency {
	d := &dependency{random: rand.New(rand.NewPCG(1, 2))}
	d.become(slots, latency)
	return d
}

func (d *dependency) become(slots int, latency time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.freeAt, d.latency = append(d.freeAt, make([]time.Time, slots)...)[:slots], latency
}

func (d *dependency) capacity() float64 { return float64(len(d.freeAt)) / d.latency.Seconds() }

func (d *dependency) call() {
	d.mu.Lock()
	first, takes := 0, d.latency
	for i, at := range d.freeAt {
		if at.Before(d.freeAt[first]) {
			first = i
		}
	}
	if d.varies {
		takes = time.Duration(d.random.ExpFloat64() * float64(takes))
	}
	done := time.Now().Add(max(time.Until(d.freeAt[first]), 0) + takes)
	d.freeAt[first] = done
	d.mu.Unlock()
	time.Sleep(time.Until(done))
}

// openLoad is clients that come at random, and give up after patience.
type openLoad struct {
	*dependency
	guards   []*Semaphore // that they are spread over
	patience time.Duration
	work     func(context.Context) // in place of a call to the dependency; may be nil
	arrivals *rand.Rand
	clients  sync.WaitGroup
}

// tally is what became of the clients of one stretch of time.
type tally struct {
	mu           sync.Mutex
	sent, served float64
	possible     float64 // what the dependency could have served
}

func (c *tally) goodput() float64 { return c.served / min(c.possible, c.sent) }

func inLoad(t *testing.T, d *dependency, cfg Config, test func(*testing.T, *openLoad)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &openLoad{dependency: d, guards: []*Semaphore{mustNew(t, cfg)}, patience: time.Second, arrivals: rand.New(rand.NewPCG(3, 4))})
	})
}

// offer sends a multiple of the capacity. Its result is complete once the clients have ended.
func (l *openLoad) offer(multiple float64, lasting time.Duration) *tally {
	count, began := new(tally), time.Now()
	for ; time.Since(began) < lasting; count.sent++ {
		guard := l.guards[l.arrivals.IntN(len(l.guards))]
		// Goroutines that wake at one instant run in any order. A delay for each lets the seed decide.
		delay := time.Duration(1 + l.arrivals.Int64N(int64(100*time.Microsecond)))
		l.clients.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), l.patience)
			defer cancel()
			permit, err := guard.AcquireBlocking(ctx, 1)
			if err != nil {
				return
			}
			time.Sleep(delay)
			if l.work != nil {
				l.work(ctx)
			} else {
				l.call()
			}
			permit.Release()
			count.mu.Lock()
			defer count.mu.Unlock()
			if ctx.Err() == nil {
				count.served++
			}
		})
		time.Sleep(time.Duration(l.arrivals.ExpFloat64() / (multiple * l.capacity()) * float64(time.Second)))
	}
	count.possible = l.capacity() * time.Since(began).Seconds()
	return count
}

func (l *openLoad) want(t *testing.T, what string, count *tally, goodput float64) {
	t.Helper()
	l.clients.Wait()
	t.Logf("%s: goodput %.3f", what, count.goodput())
	if count.goodput() < goodput {
		t.Errorf("%s: goodput is %.3f, want %.3f", what, count.goodput(), goodput)
	}
}
