package bench

import (
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/loopio/tasks"
)

// usage is how much time the generator has used so far.
type usage struct {
	at, cpu time.Duration
	awake   []time.Duration // for each loop
}

func (g *workerGroup) usage() usage {
	e := usage{cpu: procs.CPU()}
	for _, w := range g.workers {
		e.awake = append(e.awake, tasks.Core(w.loop.Loop).Meter().Read().Busy)
	}
	e.at = g.now()
	return e
}

// since looks at the process as well as its loops, because dials and handshakes run beside them.
func (e usage) since(before usage) Generator {
	cpu := e.cpu - before.cpu
	busiest := cpu / time.Duration(procs.Cores())
	for i, awake := range e.awake {
		busiest = max(busiest, awake-before.awake[i])
	}
	return Generator{CPUSeconds: cpu.Seconds(), Utilization: min(float64(busiest)/float64(max(e.at-before.at, 1)), 1)}
}
