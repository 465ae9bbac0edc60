package observe

import (
	"fmt"
	"maps"
	"math"
	"os"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/loop/budget"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/server"
)

const mainProcess = "main"

func workerProcess(id int) string { return fmt.Sprint("worker-", id) }

// clusterInternals is what this package needs of a cluster beyond its public methods.
type clusterInternals interface {
	NeedInPrimary(description string)
	NoteAdminAddress(address string)
	MustNotHaveStarted(what string)
	Started() bool
	Ready() error
	Metrics() []metrics.Worker
	WorkerProcessRuns() <-chan struct{}
	OnStopped(func())
}

func clusterOf(srv *server.Server) clusterInternals { return seam.Open(seam.Open(srv).Cluster()) }

// readProcess returns the state of this process.
func readProcess(srv *server.Server) metrics.Process {
	p := metrics.Process{
		Name: mainProcess, PID: os.Getpid(), Draining: srv.Draining().Err() != nil, Runtime: readRuntime(), Uptime: metrics.Uptime(),
		Buffered: budget.Used(), Budget: budget.Limit(), Evictions: budget.Evictions(),
		Semaphores: metrics.Semaphores(), Rates: metrics.Rates(), Pools: metrics.Pools(), Upstreams: metrics.Upstreams(),
		UDP: metrics.UDPSockets(), Topics: metrics.AllTopics(), Workers: clusterOf(srv).Metrics(),
	}
	switch srv.Role() {
	case cluster.WorkerProcess:
		for _, w := range p.Workers {
			p.Name = workerProcess(w.ID)
		}
	case cluster.Primary:
		// It runs the whole program, and so makes semaphores, rates, pools and topics that only its workers use.
		maps.DeleteFunc(p.Semaphores, func(_ string, s metrics.Semaphore) bool { return s.Granted == 0 })
		maps.DeleteFunc(p.Rates, func(_ string, r metrics.Rate) bool { return r.Allowed+r.Refused == 0 })
		maps.DeleteFunc(p.Pools, func(_ string, pool metrics.Pool) bool { return len(pool.Calls) == 0 })
		maps.DeleteFunc(p.Topics, func(_ string, t metrics.Topics) bool { return t.Unused() })
	}
	return p
}

var cgroupLimit = sync.OnceValue(func() int64 {
	limit, _ := memlimit.FromCgroup() // 0 where there is none
	return int64(min(limit, math.MaxInt64))
})

func readRuntime() metrics.Runtime {
	r := metrics.Runtime{Cores: procs.Cores(), CgroupLimit: cgroupLimit()}
	var gcTotal, gcIdle, released int64
	fields := map[string]*int64{
		"/cpu/classes/gc/total:cpu-seconds":     &gcTotal,
		"/cpu/classes/gc/mark/idle:cpu-seconds": &gcIdle,
		"/gc/cycles/total:gc-cycles":            &r.GCCycles,
		"/gc/heap/allocs:bytes":                 &r.Allocated,
		"/gc/heap/live:bytes":                   &r.LiveHeap,
		"/gc/gomemlimit:bytes":                  &r.MemoryLimit,
		"/memory/classes/total:bytes":           &r.GoMemory,
		"/memory/classes/heap/released:bytes":   &released,
		"/sched/goroutines:goroutines":          &r.Goroutines,
		"/sched/goroutines/runnable:goroutines": &r.Runnable,
	}
	var samples []runtimemetrics.Sample
	for name := range fields {
		samples = append(samples, runtimemetrics.Sample{Name: name})
	}
	runtimemetrics.Read(samples)
	for _, s := range samples {
		switch s.Value.Kind() {
		case runtimemetrics.KindUint64:
			*fields[s.Name] = int64(s.Value.Uint64())
		case runtimemetrics.KindFloat64:
			*fields[s.Name] = int64(s.Value.Float64() * float64(time.Second))
		}
	}
	r.GCCPU, r.GoMemory = time.Duration(gcTotal-gcIdle), r.GoMemory-released
	if r.MemoryLimit == math.MaxInt64 {
		r.MemoryLimit = 0
	}
	r.Resident, r.RunDelay, r.CPU = procs.Resident(), procs.ReadDelays().Total(), procs.CPU()
	return r
}
