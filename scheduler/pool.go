package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/loop/core"
	"github.com/rota/rota/internal/metrics"
)

const (
	defaultPoolSize  = 64
	defaultPoolQueue = 4096
	// mostThreads stays below the 10,000 threads at which Go ends a program.
	mostThreads = 8192
	// longestRest is the usual period of a CPU quota. What a call spent before that no longer counts.
	longestRest = 100 * time.Millisecond
)

// PoolConfig describes a pool. A zero field takes its default.
type PoolConfig struct {
	_ setting.Growable

	// Name labels its metrics. The default is the file and line that made it.
	Name string
	// Size is how many calls run at once. The default is 64, or one for each core if CPU is set.
	// Under a container's CPU quota, that is as many as leave the loops some of it.
	Size int
	// Queue is how many more may wait; others get [ErrQueueFull]. The default is 4,096.
	Queue int
	// CPU says that the calls compute and do not wait. On the pool's first use,
	// GOMAXPROCS is raised to the number of loops plus the sizes of all such
	// pools, so that no loop waits for a processor. Go then no longer adjusts it to the cgroup's limit.
	CPU bool
}

// Pool runs calls away from the loops, a bounded number at a time. Any loop may
// use it. An idle pool holds no goroutine, so there is nothing to close.
type Pool struct {
	cfg      PoolConfig
	slots    *semaphore.Weighted
	admitted atomic.Int64
	firstUse sync.Once
	meter    *metrics.PoolMeter
	threads  int64   // how many may be blocked in the process
	rest     float64 // how long a slot stays empty after a call, in proportion to that call
}

// NewPool returns a pool, which bounds one kind of call apart from the others.
// It is safe from any goroutine.
func NewPool(cfg PoolConfig) (*Pool, error) {
	var problems setting.Problems
	size, duty := defaultPoolSize, 1.0
	if cfg.CPU && cfg.Size == 0 {
		size, duty = procs.Computers()
	}
	setting.Default(&problems, "Size", &cfg.Size, size)
	setting.AtMost(&problems, "Size", cfg.Size, mostThreads)
	setting.Default(&problems, "Queue", &cfg.Queue, defaultPoolQueue)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	cfg.Name = metrics.NameOrCaller(cfg.Name)
	pool := newPool(cfg)
	pool.rest = 1/duty - 1
	return pool, nil
}

func newPool(cfg PoolConfig) *Pool {
	return &Pool{cfg: cfg, slots: semaphore.NewWeighted(int64(cfg.Size)), meter: metrics.PoolNamed(cfg.Name, cfg.Size, cfg.CPU), threads: mostThreads}
}

// start calls run on a goroutine once there is a slot, and then ended, whatever
// happened. run is skipped if ctx ends first.
func (p *Pool) start(ctx context.Context, run func() error, ended func(error)) {
	if p.cfg.CPU {
		p.firstUse.Do(func() { procs.AddComputers(p.cfg.Size) })
	}
	go func() {
		err := p.slots.Acquire(ctx, 1)
		defer func() { ended(err) }()
		if err != nil {
			err = core.Matching(err, context.Cause(ctx))
			return
		}
		defer p.release(time.Now())
		returned := false
		defer func() {
			if !returned {
				err = newPanicError(recover())
			}
		}()
		err = run()
		returned = true
	}()
}

// release frees the slot of a call that has run since began.
func (p *Pool) release(began time.Time) {
	if p.rest == 0 {
		p.slots.Release(1)
		return
	}
	time.AfterFunc(min(time.Duration(p.rest*float64(time.Since(began))), longestRest), func() { p.slots.Release(1) })
}
