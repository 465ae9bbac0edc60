package doctor

import (
	"slices"
)

// diagnosis is the state of one analysis of the snapshots.
type diagnosis struct {
	watch
	all []*process
	// processes leaves out those that never answered.
	processes []*process
	loops     []*loop
	findings  []Finding
	// faulty has the faults that were found in each process, for the rules that they could mislead.
	faulty map[*process][]Fault
	// queueing has the patterns whose requests are in the queues that were found.
	queueing map[*process][]string
}

func diagnose(w watch) Report {
	e := &diagnosis{watch: w, all: processesOf(w.snapshots, w.elapsed), faulty: map[*process][]Fault{}, queueing: map[*process][]string{}}
	e.processes = where(e.all, (*process).answered)
	e.loops = slices.Concat(each(e.processes, func(p *process) []*loop { return p.loops })...)

	// Causes come before what they can cause, which is also the order of the report.
	e.findMemoryPressure()
	e.findGCPressure()
	e.findBlockedLoop()
	e.findStarvation()
	e.findOverload()
	e.findSemaphoreQueue()
	e.findPoolQueue()
	e.findFailingUpstream()
	e.findBrokerDown()
	e.findRateFallback()
	e.findSlowDependency()
	e.findHeavyComputation()
	e.findSlowClients()
	e.findShedding()
	e.findTopicBacklog()
	e.findSlowSubscribers()
	e.findDroppedDatagrams()
	e.findFailedMoves()
	e.findRefusedStreams()
	e.findHTTP2Abuse()
	e.findRateLimit()

	report := Report{
		Verdict:  noFault,
		Summary:  printable(e.health()),
		Findings: append([]Finding{}, preferring(e.findings, func(f Finding) bool { return !f.mild })...), // never null in JSON
		Seconds:  w.elapsed.Seconds(),
		Requests: sum(e.allRoutes(), route.count),
		Notes:    each(e.notes(), printable),
	}
	if len(report.Findings) > 0 {
		report.Verdict, report.Summary = report.Findings[0].Fault, report.Findings[0].Summary
	}
	return report
}

func (e *diagnosis) report(f Finding, in ...*process) {
	f.Summary, f.Evidence, f.Stack, f.Remedy = printable(f.Summary), each(f.Evidence, printable), each(f.Stack, printable), each(f.Remedy, printable)
	e.findings = append(e.findings, f)
	for _, p := range in {
		e.faulty[p] = append(e.faulty[p], f.Fault)
	}
}

// found reports whether p has any of the faults.
func (e *diagnosis) found(p *process, faults ...Fault) bool {
	return slices.ContainsFunc(faults, func(f Fault) bool { return slices.Contains(e.faulty[p], f) })
}

func owners(loops []*loop) []*process {
	return each(loops, func(l *loop) *process { return l.process })
}
