package scheduler

// This file has the pools that a program gets without asking.

import (
	"cmp"
	"fmt"
	"runtime/metrics"
	"sync"

	"github.com/rota/rota/internal/base/setting"
)

// bareLoopCalls bounds Offload on loops that belong to no server.
const bareLoopCalls = 1 << 16

type defaultPools struct {
	blocking, files *Pool
	sized           bool // by the environment
}

var (
	sharedPools = sync.OnceValues(newDefaultPools)
	cpuPool     = sync.OnceValues(func() (*Pool, error) { return NewPool(PoolConfig{Name: "cpu", CPU: true}) })
)

func newDefaultPools() (defaultPools, error) {
	size, err := setting.Read(setting.PoolSizeVariable, 0, parsePoolSize)
	if err != nil {
		return defaultPools{}, err
	}
	files := newPool(PoolConfig{Name: "files", Size: cmp.Or(size, defaultPoolSize), Queue: defaultPoolQueue})
	return defaultPools{newBlockingPool(cmp.Or(size, bareLoopCalls)), files, size != 0}, nil
}

func parsePoolSize(text string) (int, error) {
	size, err := setting.ParseCount(text)
	if err != nil || size < 1 || size > mostThreads {
		return 0, fmt.Errorf("it must be a whole number from 1 to %d", mostThreads)
	}
	return int(size), nil
}

func newBlockingPool(size int) *Pool {
	return newPool(PoolConfig{Name: "blocking", Size: size, Queue: defaultPoolQueue})
}

func (p *internals) FilePool() *Pool { return p.loop.pools.files }

func (p *internals) NewBlockingPool(size int) *Pool {
	if p.loop.pools.sized {
		return p.loop.pools.blocking
	}
	return newBlockingPool(size)
}

func (p *internals) SetBlockingPool(pool *Pool) { p.loop.pools.blocking = pool }

var errNoThread = fmt.Errorf("%w: %d calls are blocked in the system or in C, each on a thread", ErrQueueFull, mostThreads)

// lacksThread reports whether one more call could take the process to Go's limit on threads, which ends it.
// Calls that wait for the network hold no thread, so any number of those can run.
func (p *Pool) lacksThread() bool {
	if int64(p.cfg.Size) <= p.threads || p.admitted.Load() <= p.threads {
		return false
	}
	blocked := []metrics.Sample{{Name: "/sched/goroutines/not-in-go:goroutines"}}
	metrics.Read(blocked)
	return blocked[0].Value.Uint64() >= uint64(p.threads)
}
