package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	// The collector is a fault when it takes both of these: a share of the process's time, and of its cores.
	gcShareOfCPU   = 0.25
	gcShareOfCores = 0.1
	frequentCycles = 10 // a second
	nearLimit      = 0.9

	remedyHeap = "A heap profile, from --profile DIR, shows what holds the memory."
)

func (p *process) evictions() int64 {
	return growth(p.readings, func(r metrics.Process) int64 { return r.Evictions })
}

func (p *process) overBudget() bool {
	spent := mean(p.readings, func(r metrics.Process) float64 { return ratio(r.Buffered, r.Budget) })
	return p.evictions() > 0 || spent >= 0.5 || p.semaphore(metrics.LargeMessages).congested()
}

// overLimit asks for a large live heap too, since garbage alone may rise to GOMEMLIMIT by design.
func (p *process) overLimit() bool {
	r := p.runtime()
	return ratio(r.GoMemory, r.MemoryLimit) >= nearLimit && ratio(r.LiveHeap, r.MemoryLimit) >= 0.75
}

// gcShare scales Go's estimate, which is by the clock and so includes waits for the kernel.
func (p *process) gcShare() float64 { return ratio(scaled(p.gcCPU, p.served()), p.cpu) }

func (p *process) gcCycles() float64 {
	return p.perSecond(func(r metrics.Process) int64 { return r.Runtime.GCCycles })
}

func (p *process) allocation() float64 {
	return p.perSecond(func(r metrics.Process) int64 { return r.Runtime.Allocated })
}

func (p *process) perSecond(counter func(metrics.Process) int64) float64 {
	return ratio(float64(growth(p.readings, counter)), p.span.Seconds())
}

// collectsHard asks less of a collector that GOGC or GOMEMLIMIT hurries, as the estimate leaves out sweeping and
// write barriers. By default, a cycle comes only when as much has been allocated as is live.
func (p *process) collectsHard() bool {
	ofCores := ratio(p.gcCPU, p.span*time.Duration(p.runtime().Cores))
	live := mean(p.readings, func(r metrics.Process) int64 { return r.Runtime.LiveHeap })
	hurried := p.gcCycles() >= frequentCycles && ratio(p.allocation(), p.gcCycles()) < 0.75*live
	return p.gcShare() >= gcShareOfCPU && ofCores >= gcShareOfCores || hurried && ofCores >= gcShareOfCores/2
}

func (e *diagnosis) findMemoryPressure() {
	overBudget, overLimit := where(e.processes, (*process).overBudget), where(e.processes, (*process).overLimit)
	living := where(e.processes, func(p *process) bool { return !p.exited })
	resident := sum(living, func(p *process) int64 { return p.runtime().Resident })
	cgroup := peak(living, func(p *process) int64 { return p.runtime().CgroupLimit })

	f := Finding{Fault: memoryPressure}
	if len(overBudget) > 0 {
		holders, _ := slowClientsOf(overBudget)
		f.Summary = "Connections' buffers fill the memory budget."
		f.Evidence = slices.Concat(listed(overBudget, (*process).describeBudget), holders)
		f.Remedy = []string{"Raise the budget with backpressure.SetMemoryBudget, or buffer less: stream large bodies, and lower MaxBodyBytes, MaxConnections or WriteTimeout."}
	}
	if len(overLimit) > 0 {
		f.Summary = "The live heap has all but reached GOMEMLIMIT."
		f.Remedy = append(f.Remedy, "Raise GOMEMLIMIT, or keep less. "+remedyHeap)
	}
	if ratio(resident, cgroup) >= nearLimit {
		f.Summary = "The service is close to its container's limit, at which the kernel kills it."
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s is resident, of the cgroup's %s.", mebibytes(resident), mebibytes(cgroup)))
		f.Remedy = append(f.Remedy, "Raise the container's limit, or set GOMEMLIMIT below each process's part of it. "+remedyHeap)
		overLimit = living
	}
	pressed := where(e.processes, func(p *process) bool { return slices.Contains(overBudget, p) || slices.Contains(overLimit, p) })
	if len(pressed) > 0 {
		f.Evidence = slices.Concat(f.Evidence, listed(pressed, (*process).describeHeap), listed(where(pressed, (*process).collectsHard), (*process).describeGC))
		e.report(f, pressed...)
	}
}

func (e *diagnosis) findGCPressure() {
	pressed := where(e.processes, func(p *process) bool { return p.collectsHard() && !e.found(p, memoryPressure) })
	if len(pressed) == 0 {
		return
	}
	pressed = ranked(pressed, func(p *process) time.Duration { return p.gcCPU })
	worst, setting := pressed[0], "GOGC"
	if r := worst.runtime(); ratio(r.GoMemory, r.MemoryLimit) >= 0.75 {
		setting = "GOMEMLIMIT"
	}
	late := where(e.loops, func(l *loop) bool { return slices.Contains(pressed, l.process) && l.lateShare() >= oftenLate })
	e.report(Finding{
		Fault:    gcPressure,
		Summary:  fmt.Sprintf("The collector runs %s a second, and takes %s of the processor time.", counted(worst.gcCycles(), "time"), percent(worst.gcShare())),
		Evidence: slices.Concat(listed(pressed, (*process).describeGC), listed(pressed, (*process).describeHeap), listed(late, (*loop).describeLag)),
		Remedy: []string{
			"Raise " + setting + ", so that it collects less often, or allocate less: stream large bodies with Request.Source, and reuse buffers.",
			"A heap profile, from --profile DIR, shows what allocates: give pprof -sample_index=alloc_space.",
		},
	}, pressed...)
}

func (p *process) describeBudget() string {
	text := fmt.Sprintf("Process %v buffered up to %s of its budget of %s, and aborted %s to stay within it.", p,
		mebibytes(peak(p.readings, func(r metrics.Process) int64 { return r.Buffered })), mebibytes(last(p.readings).Budget), counted(p.evictions(), "holder"))
	if line := p.semaphore(metrics.LargeMessages); line.congested() {
		text += fmt.Sprintf(" %s waited a mean of %s for room.", counted(line.waiters, "large message"), brief(line.wait))
	}
	return text
}

func (p *process) describeHeap() string {
	r, limit := p.runtime(), "no GOMEMLIMIT"
	if r.MemoryLimit > 0 {
		limit = "a GOMEMLIMIT of " + mebibytes(r.MemoryLimit)
	}
	return fmt.Sprintf("Process %v has a live heap of %s, in %s of Go's memory, with %s.", p, mebibytes(r.LiveHeap), mebibytes(r.GoMemory), limit)
}

func (p *process) describeGC() string {
	return fmt.Sprintf("Process %v allocated %s a second and collected %.1f times a second, which took %.2f of %s.", p,
		mebibytes(p.allocation()), p.gcCycles(), ratio(p.gcCPU, p.span), counted(p.runtime().Cores, "core"))
}
