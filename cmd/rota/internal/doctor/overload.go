package doctor

import (
	"fmt"
	"slices"

	"github.com/rota/rota/internal/metrics"
)

func (e *diagnosis) findOverload() {
	loops := e.lateLoops(overloadedLoop)
	if len(loops) == 0 {
		return
	}
	worst := loops[0]
	f := Finding{
		Fault:   overloadedLoop,
		Summary: fmt.Sprintf("Worker %d has more work than it can do, though no one callback is long.", worst.id),
		Evidence: slices.Concat(
			listed(loops, func(l *loop) string {
				return fmt.Sprintf("%s It has %s, and spends most in the %s phase.", l.describeLag(), counted(last(l.readings).Connections, "connection"), l.busiestPhase())
			}),
			listed(where(mostAt(metrics.Running, routesOn(loops)), func(r route) bool { return r.on[metrics.Running].spent > 0 }), describing(metrics.Running, "running on the loop")),
		),
		Remedy: []string{"Add Workers and cores, or refuse excess work sooner with server.Guard or a lower MaxLag. A CPU profile, from --profile DIR, shows what to make cheaper."},
		mild:   worst.lateShare() < mostlyOnTime,
	}
	if slices.ContainsFunc(e.loops, func(l *loop) bool { return l.busyShare() < fullyBusy/2 && l.span >= worst.span/2 }) {
		f.Remedy = append(f.Remedy, "Other workers have time to spare, so try the least-connections Policy.")
	}
	e.report(f, owners(loops)...)
}

func (e *diagnosis) findHeavyComputation() {
	var pooledOrSliced, onGoroutines []route
	var busy []*process
	for _, p := range e.processes {
		// Each of these makes light work slow, and has its own remedy.
		if p.collectsHard() || e.found(p, cpuStarvation, overloadedLoop) {
			continue
		}
		jobs := where(p.slowAt(metrics.Compute, slowWait), func(r route) bool { return !e.queues(p, r) })
		handlers, _ := p.slowWaits()
		if len(jobs)+len(handlers) > 0 {
			pooledOrSliced, onGoroutines, busy = append(pooledOrSliced, jobs...), append(onGoroutines, handlers...), append(busy, p)
		}
	}
	if len(busy) == 0 {
		return
	}
	pooledOrSliced, onGoroutines = mostAt(metrics.Compute, pooledOrSliced), mostAt(metrics.Dependency, onGoroutines)
	f := Finding{
		Fault:   heavyComputation,
		Summary: slices.Concat(pooledOrSliced, onGoroutines)[0].name + " is slow because it computes, which holds up no loop.",
		Evidence: slices.Concat(
			listed(pooledOrSliced, describing(metrics.Compute, "in slices or the CPU pool")),
			listed(onGoroutines, describing(metrics.Dependency, "on a goroutine")),
			listed(busy, (*process).describeCPU),
		),
		Remedy: []string{"Jobs share the cores, so each gets slower as more are added: bound them with server.Guard, or add cores. A CPU profile, from --profile DIR, shows what to make cheaper."},
	}
	if len(onGoroutines) > 0 {
		f.Remedy = append(f.Remedy, remedyHogs)
	}
	e.report(f, busy...)
}
