package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const processMode = "process"

// process is what one process did during the watch.
type process struct {
	name string
	pid  int
	// readings leaves out the snapshots in which it was silent, so it may be empty.
	readings       []metrics.Process
	silences       int
	joined, exited bool
	startedInWatch bool // it began during the watch, and was not only heard for the first time

	span                 time.Duration
	cpu, runDelay, gcCPU time.Duration
	loops                []*loop
	routes               []route
}

// processesOf follows each process through the snapshots.
func processesOf(snapshots []metrics.Snapshot, elapsed time.Duration) (all []*process) {
	byPID := map[int]*process{}
	for i, snapshot := range snapshots {
		for _, p := range all {
			p.exited = true
		}
		for _, reading := range snapshot.Processes {
			p := byPID[reading.PID]
			if p == nil || p.replacedBy(reading) {
				p = &process{name: reading.Name, pid: reading.PID, joined: i > 0, startedInWatch: i > 0 && reading.Uptime < elapsed}
				byPID[p.pid], all = p, append(all, p)
			}
			p.exited = false
			if reading.Silent {
				p.silences++
			} else {
				p.readings = append(p.readings, reading)
			}
		}
	}
	for _, p := range where(all, (*process).answered) {
		p.measure(totalsOf(snapshots[0]), totalsOf(last(snapshots)))
	}
	return all
}

// replacedBy detects a restarted container, whose new process has the same PID.
func (p *process) replacedBy(next metrics.Process) bool {
	return p.answered() && !next.Silent && next.Uptime < last(p.readings).Uptime
}

func (p *process) answered() bool { return len(p.readings) > 0 }

// baseline is what it had counted before the watch.
func (p *process) baseline() metrics.Process {
	if p.startedInWatch {
		return metrics.Process{}
	}
	return p.readings[0]
}

func (p *process) measure(before, after metrics.Totals) {
	p.span = growth(p.readings, func(r metrics.Process) time.Duration { return r.Uptime })
	p.cpu = growth(p.readings, func(r metrics.Process) time.Duration { return r.Runtime.CPU })
	p.runDelay = growth(p.readings, func(r metrics.Process) time.Duration { return r.Runtime.RunDelay })
	p.gcCPU = growth(p.readings, func(r metrics.Process) time.Duration { return r.Runtime.GCCPU })
	for _, reading := range p.readings {
		for _, worker := range reading.Workers {
			i := slices.IndexFunc(p.loops, func(l *loop) bool { return l.id == worker.ID })
			if i < 0 {
				i, p.loops = len(p.loops), append(p.loops, &loop{process: p, id: worker.ID})
			}
			p.loops[i].readings = append(p.loops[i].readings, workerAt{worker, reading.Uptime})
		}
	}
	for _, l := range p.loops {
		l.measure(before, after)
	}
	p.routes = routesOn(p.loops)
}

func (p *process) String() string { return fmt.Sprintf("%s (PID %d)", p.name, p.pid) }

func (p *process) runtime() metrics.Runtime { return last(p.readings).Runtime }

// runnable is the mean number of goroutines that waited for a processor, less one that the snapshot itself wakes.
func (p *process) runnable() float64 {
	return mean(p.readings, func(r metrics.Process) int64 { return max(r.Runtime.Runnable-1, 0) })
}

// served is the share of the processor time that its threads wanted which the kernel gave them.
func (p *process) served() float64 { return 1 - ratio(p.runDelay, p.cpu+p.runDelay) }

// offLoopCPU is the processor time of goroutines that are not loops, CPU pools or the collector.
func (p *process) offLoopCPU() time.Duration {
	pooled := growth(p.readings, func(r metrics.Process) (running float64) {
		for _, pool := range r.Pools {
			if pool.CPU {
				running += totalOf(pool).Running.Seconds
			}
		}
		return running
	})
	// These are measured by the clock, so they include waits for the kernel.
	known := sum(p.loops, func(l *loop) time.Duration { return l.busy }) + seconds(pooled) + p.gcCPU
	return max(p.cpu-scaled(known, p.served()), 0)
}
