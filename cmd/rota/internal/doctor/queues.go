package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	longQueueWait = 25 * time.Millisecond
	// tail is the share of requests that moves a p99.
	tail = 0.01
)

// queue is what a semaphore or a pool of one process did during the watch.
type queue struct {
	process *process
	name    string
	size    int64
	// served counts those who got their turn, and waiters those who waited at any time.
	served, waiters, refused, longest int64
	inUse                             float64
	reasons                           []string // for the refusals, as "3 timeout"
	// wait is the mean of a waiter, and hold that of one who was served.
	wait, hold time.Duration
}

func queueOf(p *process, name string, waiting []metrics.Occupancy) queue {
	q := queue{process: p, name: name, longest: peak(waiting, func(o metrics.Occupancy) int64 { return o.Now })}
	q.waiters, q.wait = stay(waiting)
	return q
}

// stay returns how many were in a state during the watch, and their mean time there.
func stay(readings []metrics.Occupancy) (int64, time.Duration) {
	entered := growth(readings, func(o metrics.Occupancy) int64 { return o.Entered })
	// Those who were there at the start make up for those who have not left by the end.
	turnover := max(entered, readings[0].Now)
	return entered + readings[0].Now, seconds(ratio(growth(readings, func(o metrics.Occupancy) float64 { return o.Seconds }), float64(turnover)))
}

// semaphores leaves out the one that belongs to the memory budget.
func (p *process) semaphores() []queue {
	names := slices.Sorted(maps.Keys(last(p.readings).Semaphores))
	return each(where(names, func(name string) bool { return name != metrics.LargeMessages }), p.semaphore)
}

func (p *process) semaphore(name string) queue {
	readings := each(p.readings, func(r metrics.Process) metrics.Semaphore { return r.Semaphores[name] })
	q := queueOf(p, name, each(readings, func(s metrics.Semaphore) metrics.Occupancy { return s.Waiting }))
	q.size, q.served = last(readings).Limit, growth(readings, func(s metrics.Semaphore) int64 { return s.Granted })
	refused := countsSince(last(readings).Refused, readings[0].Refused)
	delete(refused, string(metrics.Abandoned)) // those left by themselves
	for _, reason := range byCount(refused) {
		q.refused += refused[reason]
		q.reasons = append(q.reasons, fmt.Sprint(refused[reason], " ", reason))
	}
	q.inUse = mean(readings, func(s metrics.Semaphore) int64 { return s.InUse })
	q.hold = scaled(p.span, q.inUse/max(float64(q.served), q.inUse, 1))
	return q
}

func (p *process) pools() []queue {
	return each(slices.Sorted(maps.Keys(last(p.readings).Pools)), func(name string) queue {
		q := p.callQueue(name, func(r metrics.Process) metrics.Call { return totalOf(r.Pools[name]) })
		q.size = int64(last(p.readings).Pools[name].Size)
		return q
	})
}

// calls returns a pool's, with those that took most of it first.
func (p *process) calls(pool string) []queue {
	calls := each(slices.Sorted(maps.Keys(last(p.readings).Pools[pool].Calls)), func(name string) queue {
		return p.callQueue(name, func(r metrics.Process) metrics.Call { return r.Pools[pool].Calls[name] })
	})
	return ranked(where(calls, func(q queue) bool { return q.served+q.waiters > 0 }), func(q queue) float64 { return q.inUse })
}

func (p *process) callQueue(name string, of func(metrics.Process) metrics.Call) queue {
	readings := each(p.readings, of)
	q := queueOf(p, name, each(readings, func(c metrics.Call) metrics.Occupancy { return c.Queued }))
	q.served, q.hold = stay(each(readings, func(c metrics.Call) metrics.Occupancy { return c.Running }))
	q.refused = growth(readings, func(c metrics.Call) int64 { return c.Refused })
	q.inUse = ratio(growth(readings, func(c metrics.Call) float64 { return c.Running.Seconds }), p.span.Seconds())
	return q
}

func totalOf(pool metrics.Pool) (total metrics.Call) {
	for _, call := range pool.Calls {
		total = metrics.Call{Queued: total.Queued.Plus(call.Queued), Running: total.Running.Plus(call.Running), Refused: total.Refused + call.Refused}
	}
	return total
}

func (q queue) congested() bool {
	all := max(q.served+q.refused, q.waiters)
	return q.wait >= longQueueWait && ratio(q.waiters, all) >= tail || ratio(q.refused, all) >= tail
}

// congested returns the queues that are a fault of their own, the worst first.
func (e *diagnosis) congested(of func(*process) []queue) []queue {
	queues := where(slices.Concat(each(e.processes, of)...), func(q queue) bool {
		// Holders keep their places while their loops are late.
		lag := peak(q.process.loops, func(l *loop) time.Duration { return l.meanLag })
		symptom := e.found(q.process, gcPressure, blockedLoop, cpuStarvation, overloadedLoop) && q.hold <= 3*lag
		return q.congested() && !symptom
	})
	return ranked(queues, func(q queue) float64 { return float64(q.waiters)*q.wait.Seconds() + float64(q.refused) })
}

// queues reports whether a route's requests are in a queue that was found, so that their other time is its holders'.
func (e *diagnosis) queues(p *process, r route) bool { return slices.Contains(e.queueing[p], r.name) }

// routes returns those whose requests seem to be in it.
func (q queue) routes() []route {
	if known := where(q.process.routes, route.queued); len(known) > 0 {
		return known
	}
	// A wait for a pool, or on a goroutine, is known as queueing only once it ends.
	return where(q.process.routes, func(r route) bool { return q.longest > 0 && r.awaitingOffLoop() >= float64(q.longest)/2 })
}

func (r route) awaitingOffLoop() float64 {
	return r.on[metrics.Dependency].waiting + r.on[metrics.Compute].waiting
}

func (r route) queued() bool {
	return r.refused > 0 || r.share(metrics.Queue) >= tail || r.on[metrics.Queue].longest >= longQueueWait
}

func (e *diagnosis) findSemaphoreQueue() {
	queues := e.congested((*process).semaphores)
	if len(queues) == 0 {
		return
	}
	remedy := []string{
		fmt.Sprintf("If what %q guards can take more, raise its Limit, which SetLimit does while it runs. If not, hold permits for less time.", queues[0].name),
		"A shorter Queue or Timeout refuses the excess sooner, and server.GuardBy keeps one client from taking every permit.",
	}
	if queues[0].name == metrics.HandlerGoroutines {
		remedy = []string{"This is the server's own bound on http.Handlers. Raise MaxGoroutines, or have the handlers return sooner."}
	}
	e.reportQueues(queues, Finding{
		Fault:    semaphoreQueue,
		Summary:  queues[0].summary("semaphore"),
		Evidence: listed(queues, func(q queue) string { return q.describe("Semaphore", "permit") }),
		Remedy:   remedy,
	})
}

func (e *diagnosis) findPoolQueue() {
	queues := e.congested((*process).pools)
	if len(queues) == 0 {
		return
	}
	worst := queues[0]
	e.reportQueues(queues, Finding{
		Fault:   poolQueue,
		Summary: worst.summary("pool"),
		Evidence: slices.Concat(
			listed(queues, func(q queue) string { return q.describe("Pool", "place") }),
			listed(worst.process.calls(worst.name), queue.describeCall),
		),
		Remedy: []string{worst.poolRemedy()},
	})
}

func (q queue) poolRemedy() string {
	const ownPool = "give the slowest call a pool of its own with scheduler.NewPool and OffloadTo."
	switch {
	case last(q.process.readings).Pools[q.name].CPU:
		return "A CPU pool gains nothing from more places than cores. Add cores, make the call cheaper, or refuse the excess early with server.Guard."
	case q.name == "blocking":
		return "Offload is bounded by ROTA_POOL_SIZE if that is set, or else by MaxGoroutines. Raise that bound, or " + ownPool
	case q.name == "files":
		return "Calls on files wait for the disk. Look at its speed, or raise ROTA_POOL_SIZE, which then bounds Offload too."
	}
	return "Raise the pool's Size, or " + ownPool
}

func (e *diagnosis) reportQueues(queues []queue, f Finding) {
	for _, q := range queues {
		for _, r := range q.routes() {
			e.queueing[q.process] = append(e.queueing[q.process], r.name)
		}
	}
	var routes []route
	for _, p := range e.processes {
		routes = append(routes, where(p.routes, func(r route) bool { return e.queues(p, r) })...)
	}
	f.Evidence = append(f.Evidence, listed(mostAt(metrics.Queue, routes), func(r route) string {
		if r.queued() {
			return describing(metrics.Queue, "queueing")(r)
		}
		return fmt.Sprintf("%s: a mean of %.1f requests under way were waiting.", r.name, r.awaitingOffLoop())
	})...)
	e.report(f, each(queues, func(q queue) *process { return q.process })...)
}

func (q queue) summary(kind string) string {
	var harms []string
	if q.waiters > 0 {
		harms = append(harms, "callers wait a mean of "+brief(q.wait))
	}
	if q.refused > 0 {
		harms = append(harms, fmt.Sprintf("it refused %d", q.refused))
	}
	return fmt.Sprintf("The %s %q is full: %s.", kind, q.name, strings.Join(harms, ", and "))
}

func (q queue) describe(kind, unit string) string {
	held := "each held for about "
	if q.hold >= scaled(q.process.span, 0.9) {
		held = "each held for at least "
	}
	var reasons string
	if len(q.reasons) > 0 {
		reasons = " (" + strings.Join(q.reasons, ", ") + ")"
	}
	return fmt.Sprintf("%s %q in %v: a mean of %.1f of %s in use, %s%s. %d waited a mean of %s, up to %d at once, and %d were refused%s.",
		kind, q.name, q.process, q.inUse, counted(q.size, unit), held, brief(q.hold), q.waiters, brief(q.wait), q.longest, q.refused, reasons)
}

func (q queue) describeCall() string {
	return fmt.Sprintf("Offloaded call %s: %d ran for a mean of %s, %.1f at a time.", q.name, q.served, brief(q.hold), q.inUse)
}
