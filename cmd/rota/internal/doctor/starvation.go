package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	remedyHogs    = "Move the goroutines' computing to the CPU pool with scheduler.Compute, which keeps a processor for each loop, or bound the handler with server.GuardHTTP."
	remedyMachine = "Give the service more CPU: raise its container's quota, move other work off the machine, or run fewer Workers than it has cores."
	remedyFrozen  = "See whether the process is being stopped, traced or swapped out, or its machine paused."
)

// crowded reports whether its own goroutines compute, and more of them than it has processors.
func (p *process) crowded() bool { return p.runnable() >= 2 && p.computesOffLoop() }

func (p *process) computesOffLoop() bool {
	return ratio(p.offLoopCPU(), p.cpu) >= 1.0/3 && ratio(p.offLoopCPU(), p.span) >= p.served()/2
}

// frozen allows one silence, as of a process that has just exited.
func (p *process) frozen() bool { return p.silences > 1 }

// unheard returns the workers that froze before they were first asked, and so are in no snapshot.
func (e *diagnosis) unheard() (ids []int) {
	for id := range last(e.snapshots).Slots {
		heard := slices.ContainsFunc(e.loops, func(l *loop) bool { return l.id == id })
		// One that has failed may be waiting for its replacement.
		if !heard && e.shouldServe() && !slices.ContainsFunc(e.snapshots, func(s metrics.Snapshot) bool {
			return id >= len(s.Slots) || s.Slots[id].Up || s.Slots[id].Restarts > 0
		}) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (e *diagnosis) findStarvation() {
	// A loop that computes takes a processor from the others.
	blocked := peak(e.lateLoops(blockedLoop), func(l *loop) time.Duration { return l.late })
	loops := where(e.lateLoops(cpuStarvation), func(l *loop) bool { return l.late > blocked })
	hogs := func(p *process) []route { computing, _ := p.slowWaits(); return computing }
	starved := where(e.processes, func(p *process) bool {
		return slices.Contains(owners(loops), p) || p.crowded() && len(hogs(p)) > 0
	})
	frozen, unheard := where(e.all, (*process).frozen), e.unheard()
	if len(starved)+len(frozen)+len(unheard) == 0 {
		return
	}

	f := Finding{Fault: cpuStarvation}
	computing := mostAt(metrics.Dependency, slices.Concat(each(starved, hogs)...))
	switch {
	case len(frozen) > 0:
		f.Summary, f.Remedy = fmt.Sprintf("Process %v got no time to answer.", frozen[0]), []string{remedyFrozen, remedyMachine}
	case len(unheard) > 0:
		f.Summary, f.Remedy = fmt.Sprintf("Worker %d got no time to answer.", unheard[0]), []string{remedyFrozen, remedyMachine}
	case len(computing) > 0:
		f.Summary, f.Remedy = fmt.Sprintf("%s computes on goroutines, which take the loops' processors.", computing[0].name), []string{remedyHogs}
	case slices.ContainsFunc(starved, (*process).crowded):
		f.Summary, f.Remedy = "The service's own goroutines take the loops' processors.", []string{remedyHogs, "A CPU profile, from --profile DIR, names them."}
	default:
		f.Summary = fmt.Sprintf("Worker %d waited up to %s for a processor.", loops[0].id, brief(loops[0].worstLag))
		f.Remedy = []string{remedyMachine}
		if loops[0].process.runDelay < loops[0].late/2 {
			f.Remedy = []string{remedyFrozen, remedyMachine}
		}
		f.mild = loops[0].lateShare() < mostlyOnTime
	}
	if len(starved) > 0 && starved[0].served() < 0.5 && !slices.Contains(f.Remedy, remedyMachine) {
		f.Remedy = append(f.Remedy, remedyMachine)
	}
	f.Evidence = slices.Concat(
		listed(frozen, (*process).describeSilence),
		listed(unheard, func(id int) string {
			return fmt.Sprintf("Worker %d has not exited, yet it answered in no snapshot.", id)
		}),
		listed(loops, (*loop).describeStarvation),
		listed(starved, (*process).describeCPU),
		listed(computing, describing(metrics.Dependency, "on a goroutine")),
	)
	e.report(f, starved...)
}

func (l *loop) describeStarvation() string {
	if l.starvedTime() < l.late/2 {
		return fmt.Sprintf("%s Its process got %s of the processor time that it asked for.", l.describeLag(), percent(l.process.served()))
	}
	return fmt.Sprintf("%s It went %s without a processor, with %s.", l.describeLag(), brief(l.starvedTime()), counted(len(l.starvedStalls()), "stall"))
}

func (p *process) describeCPU() string {
	return fmt.Sprintf("Process %v used %.1f of %s, %.1f of that outside its loops and pools. A mean of %.1f goroutines and %.1f threads waited to run.",
		p, ratio(p.cpu, p.span), counted(p.runtime().Cores, "core"), ratio(p.offLoopCPU(), p.span), p.runnable(), ratio(p.runDelay, p.span))
}
