package bench

import (
	"time"

	"github.com/rota/rota/internal/base/procs"
	"github.com/rota/rota/internal/base/seam"
)

// effort is a reading of the generator's own meters.
type effort struct {
	at, cpu time.Duration
	awake   []time.Duration // for each loop
}

func (c *crew) effort() effort {
	e := effort{cpu: procs.CPU()}
	for _, w := range c.workers {
		e.awake = append(e.awake, seam.Open(w.loop.Loop).Meter().Read().Busy)
	}
	e.at = c.now()
	return e
}

// since looks at the process as well as its loops, because dials and handshakes run beside them.
func (e effort) since(before effort) Generator {
	cpu := e.cpu - before.cpu
	busiest := cpu / time.Duration(procs.Cores())
	for i, awake := range e.awake {
		busiest = max(busiest, awake-before.awake[i])
	}
	return Generator{CPUSeconds: cpu.Seconds(), Utilization: min(float64(busiest)/float64(max(e.at-before.at, 1)), 1)}
}
