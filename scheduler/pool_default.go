package scheduler

// This file has the pools that a program gets without asking.

import (
	"cmp"
	"fmt"
	"os"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
)

const (
	poolSizeVariable = "ROTA_POOL_SIZE"
	// bareLoopCalls bounds Offload on loops that belong to no server.
	bareLoopCalls = 1 << 16
)

type defaultPools struct {
	blocking, files *Pool
	sized           bool // by the environment
}

var (
	sharedPools = sync.OnceValues(newDefaultPools)
	cpuPool     = sync.OnceValues(func() (*Pool, error) { return NewPool(PoolConfig{Name: "cpu", CPU: true}) })
)

func newDefaultPools() (defaultPools, error) {
	text := strings.TrimSpace(os.Getenv(poolSizeVariable))
	size, err := strconv.Atoi(text)
	if text != "" && (err != nil || size < 1 || size > mostThreads) {
		return defaultPools{}, fmt.Errorf("%s is %q: it must be a whole number from 1 to %d", poolSizeVariable, text, mostThreads)
	}
	files := newPool(PoolConfig{Name: "files", Size: cmp.Or(size, defaultPoolSize), Queue: defaultPoolQueue})
	return defaultPools{newBlockingPool(cmp.Or(size, bareLoopCalls)), files, size != 0}, nil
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
