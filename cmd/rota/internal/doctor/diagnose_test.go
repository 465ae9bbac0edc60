package doctor

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rota/rota/internal/metrics"
)

var allFaults = []Fault{
	memoryPressure, gcPressure, blockedLoop, cpuStarvation, overloadedLoop,
	semaphoreQueue, poolQueue, slowDependency, heavyComputation, slowClients, shedding, rateLimit,
	failingUpstream, brokerDown, rateFallback, topicBacklog, slowSubscribers, droppedDatagrams, failedMoves, refusedStreams, http2Abuse,
}

type scenario struct {
	name      string
	behaviour behaviour
	says      []string
}

func when(name string, behaviours ...behaviour) scenario {
	return scenario{name: name, behaviour: always(behaviours...)}
}

func (s scenario) saying(texts ...string) scenario {
	s.says = texts
	return s
}

// expect wants exactly these faults, in order, and no word of another.
func expect(t *testing.T, faults []Fault, scenarios ...scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			report := diagnose(watchOf(s.behaviour))
			text := report.String()
			if got := each(report.Findings, func(f Finding) Fault { return f.Fault }); !slices.Equal(got, faults) {
				t.Fatalf("want %q, got:\n%s", faults, text)
			}
			for _, want := range append(s.says, "Verdict: "+string(append(faults, noFault)[0])+". ") {
				if !strings.Contains(text, want) {
					t.Errorf("%q is not in:\n%s", want, text)
				}
			}
			for _, other := range allFaults {
				if !slices.Contains(faults, other) && strings.Contains(text, string(other)) {
					t.Errorf("%q is named in:\n%s", other, text)
				}
			}
		})
	}
}

var (
	lightLoad = serves("GET /hello", 100, spent{metrics.Running: 20 * time.Microsecond})
	hashing   = metrics.Stall{Duration: 240 * ms, Cause: metrics.Computing, Phase: "poll", Route: "GET /hash", Callback: "main.hash", Stack: "main.hash()\n\thash.go:12"}
	slowQuery = always(serves("GET /user", 2, spent{metrics.Dependency: 900 * ms}), awaits("GET /user", metrics.Dependency, 7, 850*ms))
	hogs      = always(serves("GET /std/cpu", 2, spent{metrics.Dependency: time.Second}), awaits("/std/", metrics.Dependency, 8, 1500*ms),
		uses(2*step, 0), gauges(func(r *metrics.Runtime) { r.Runnable = 6 }))
	fullSemaphore = always(guards(125*ms, 20, 0), serves("POST /import", 10, spent{metrics.Queue: 500 * ms, metrics.Dependency: 125 * ms}))
)

func TestHealthyServiceHasNoFault(t *testing.T) {
	expect(t, nil,
		when("idle").saying("no traffic"),
		when("light load", lightLoad, turns(5, ms)).saying("1600 requests", "slowest route is GET /hello"),
		when("busy all the time with short turns", lightLoad, turns(125, 2*ms)),
		when("busy machine that delays it little", lightLoad, turns(25, 8*ms), uses(0, step), during(3, 3, oversleeps(120*ms))),
		when("stall before the watch", lightLoad, during(0, 0, stalls(hashing))),
		when("queue before the watch", lightLoad, during(0, 0, fullSemaphore, func(s *service) { s.process().Evictions = 3 })),
		when("streams", serves("GET /events", 1, spent{metrics.Stream: time.Hour, metrics.Client: time.Second}),
			awaits("GET /events", metrics.Stream, 50, time.Hour)),
		when("open connections only", backlogs(0)).saying("10 connections open"),
		when("dependency that is as quick as ever", serves("GET /user", 200, spent{metrics.Dependency: 40 * ms})),
		when("brief waits for a permit", guards(5*ms, 5, 0)),
		when("fast readers of large responses", turns(200, ms), backlogs(3, 7, 2, 5)),
		when("garbage up to GOMEMLIMIT", gauges(func(r *metrics.Runtime) { r.MemoryLimit = r.GoMemory })),
		when("collector of an idle service", collects(2*ms)),
	)
}

func TestBlockedLoop(t *testing.T) {
	expect(t, []Fault{blockedLoop},
		when("stalls", stalls(hashing)).saying("GET /hash held worker 0 for 240ms", "16 stalls", "in main.hash", "hash.go:12", "scheduler.Compute"),
		when("one stall", lightLoad, during(9, 9, stalls(hashing))).saying("1 stall,"),
		when("for the whole watch", hangs(metrics.Stall{Cause: metrics.Blocked, Callback: "main.flush"})).saying("main.flush held", "still held", "scheduler.Offload"),
		when("for the whole watch with no stall recorded", hangs()).saying("held worker 0 for up to 1m4s"),
		when("many short callbacks", turns(2, 120*ms), serves("GET /hash", 12, spent{metrics.Running: 20 * ms, metrics.Lag: 50 * ms})).saying("GET /hash holds its loop for 20ms"),
		when("many short callbacks and a stray stall", turns(2, 120*ms), serves("GET /hash", 12, spent{metrics.Running: 20 * ms}),
			during(5, 5, stalls(metrics.Stall{Duration: 100 * ms, Cause: metrics.Computing, Callback: "main.tick"}))).saying("GET /hash holds its loop"),
		when("short callbacks outside requests", turns(1, 80*ms)).saying("poll phase", "--profile"),
		when("inflates a quick dependency", stalls(hashing), serves("GET /user", 5, spent{metrics.Dependency: 240 * ms})),
		when("keeps permits held", stalls(hashing), guards(250*ms, 20, 3)),
		when("freezes other gauges", hangs(hashing), backlogs(2), awaits("GET /user", metrics.Dependency, 3, 64*time.Second), guards(time.Hour, 3, 0)),
	)
}

func TestQueues(t *testing.T) {
	expect(t, []Fault{semaphoreQueue},
		when("behind holders that sleep", fullSemaphore).saying(`"imports"`, "mean of 500ms", "held for about 125ms", "POST /import", "SetLimit"),
		when("refusals with no queue", guards(250*ms, 0, 10), serves("POST /import", 5, spent{metrics.Dependency: 250 * ms}),
			answers(http.StatusTooManyRequests, "POST /import", 10, nil)).saying("refused 160"),
		when("holders that never return", guards(time.Hour, 3, 0), awaits("POST /import", metrics.Queue, 3, time.Minute),
			awaits("POST /import", metrics.Dependency, 5, time.Minute)).saying("held for at least 4s"),
	)
	expect(t, []Fault{poolQueue},
		when("blocking", offloads("blocking", 250*ms, 4), serves("GET /user", 2, spent{metrics.Queue: 500 * ms, metrics.Dependency: 250 * ms})).
			saying(`"blocking"`, "main.load", "GET /user", "ROTA_POOL_SIZE", "MaxGoroutines"),
		when("files", offloads("files", 250*ms, 4)).saying(`"files"`, "disk", "ROTA_POOL_SIZE"),
		when("the program's own", offloads("reports", 250*ms, 4)).saying("Raise the pool's Size"),
		when("calls that have not ended", offloads("cpu", time.Hour, 4), uses(2*step, 0), awaits("GET /hash", metrics.Compute, 6, time.Minute)).saying("GET /hash: a mean of 6.0"),
		when("cpu", offloads("cpu", 250*ms, 4), uses(2*step, 0), serves("GET /hash", 2, spent{metrics.Queue: 500 * ms, metrics.Compute: 250 * ms})).saying("Add cores"),
	)
}

func TestSlowDependency(t *testing.T) {
	expect(t, []Fault{slowDependency},
		when("among light requests", lightLoad, slowQuery).saying("GET /user waits 900ms"),
		when("never returns", awaits("/api/", metrics.Dependency, 4, time.Minute)).saying("/api/ waits 1m0s"),
		when("only in the tail", serves("GET /user", 97, spent{metrics.Dependency: ms}), serves("GET /user", 3, spent{metrics.Dependency: 800 * ms})).saying("p99 788ms"),
		when("slower than before", during(0, 0, serves("GET /user", 5000, spent{metrics.Dependency: 2 * ms})),
			during(1, steps, serves("GET /user", 10, spent{metrics.Dependency: 40 * ms}))).saying("before the watch that was 2ms"),
		when("offloaded call", offloads("blocking", 250*ms, 0), serves("GET /user", 2, spent{metrics.Dependency: 250 * ms})).saying("main.load"),
		when("offloaded call of a TCP service", offloads("blocking", 125*ms, 0)).saying("main.load takes 125ms"),
		when("beside quick handlers that use a core", uses(step, 0), serves("GET /std/json", 2500, spent{metrics.Dependency: ms / 10}),
			serves("GET /std/sleep", 1, spent{metrics.Dependency: 250 * ms})).saying("GET /std/sleep waits"),
		when("one of two upstreams", slowQuery, callsUpstream("cache:80", ms, 0), callsUpstream("users:80", 250*ms, 0)).
			saying("The upstream users:80 takes 250ms", "25% of it for a connection"),
	)
	expect(t, nil, when("an upstream that seldom fails", lightLoad, callsUpstream("users:80", ms, 1)).saying("Upstream users:80", "Failures: 16 timeout."))
	expect(t, []Fault{failingUpstream}, when("an upstream that often fails", lightLoad, callsUpstream("users:80", ms, 100)).
		saying("10% of the calls to users:80 failed", "Failures: 1600 timeout.", "longer timeout"))
}

func TestProcessorFaults(t *testing.T) {
	frozen := metrics.Stall{Duration: 200 * ms, Cause: metrics.Starved, Route: "GET /innocent"}
	expect(t, []Fault{cpuStarvation},
		when("handlers that compute", hogs, oversleeps(100*ms)).saying("GET /std/cpu computes", "5.0 goroutines"),
		when("handlers that compute beside a sleeping loop", hogs),
		when("other programs", lightLoad, oversleeps(150*ms), uses(10*ms, 200*ms)).saying("quota"),
		when("other programs during turns", turns(3, 80*ms), uses(-200*ms, 200*ms), serves("GET /hello", 40, spent{metrics.Running: 6 * ms})),
		when("stopped in a callback", stalls(frozen), serves("GET /user", 5, spent{metrics.Dependency: 200 * ms})).saying("16 stalls", "stopped"),
		when("stopped while asleep", func(s *service) {
			frozen.Number++
			s.worker().RecentStalls = []metrics.Stall{frozen}
		}).saying("waited up to 200ms"),
		when("watchdog starved too", stalls(metrics.Stall{Duration: 240 * ms, Cause: metrics.Blocked}), uses(-230*ms, 2*step)),
		when("silent throughout", func(s *service) { s.process().Silent = true }).saying("main (PID 100) got no time", "17 of 17"),
		when("frozen before it was first asked", func(s *service) { s.Slots = []metrics.Slot{{Up: true}, {}} }).saying("Worker 1 got no time"),
	)
	expect(t, []Fault{overloadedLoop},
		when("too many requests", turns(2, 125*ms), serves("GET /hello", 2500, spent{metrics.Running: ms / 10, metrics.Lag: 60 * ms})).saying("100% busy", "GET /hello"),
	)
	expect(t, []Fault{heavyComputation},
		when("sliced jobs", turns(250, ms), serves("GET /hash", 2, spent{metrics.Compute: time.Second})).saying("GET /hash is slow because it computes"),
		when("endless sliced job", turns(250, ms), awaits("GET /hash", metrics.Compute, 1, time.Minute)),
		when("one handler with a core to itself", uses(step, 0), serves("GET /std/cpu", 1, spent{metrics.Dependency: step})),
	)
}

func TestMemoryFaults(t *testing.T) {
	expect(t, []Fault{gcPressure},
		when("low GOGC", collects(150*ms), turns(100, ms)).saying("60% of the processor time", "400.0 MiB a second", "Raise GOGC"),
		when("low GOMEMLIMIT", collects(150*ms), gauges(func(r *metrics.Runtime) { r.MemoryLimit = r.GoMemory })).saying("Raise GOMEMLIMIT"),
		when("hurried", collects(30*ms), turns(200, ms)).saying("200 times a second"),
		when("slows handlers that allocate", collects(200*ms), serves("/std/echo", 5, spent{metrics.Dependency: 200 * ms})),
		when("makes callbacks stall", collects(200*ms), stalls(hashing)),
	)
	expect(t, []Fault{memoryPressure},
		when("evictions", func(s *service) { s.process().Evictions++ }).saying("aborted 16 holders", "SetMemoryBudget"),
		when("clients that fill the budget", backlogs(9), func(s *service) { s.process().Buffered = 200 * mib }).saying("200.0 MiB of its budget of 256.0 MiB", "9 of 10 connections"),
		when("large bodies wait for room", func(s *service) {
			line := s.process().Semaphores[metrics.LargeMessages]
			occupy(&line.Waiting, 4, 100*ms)
			s.process().Semaphores[metrics.LargeMessages] = line
		}).saying("large messages waited"),
		when("live heap at the limit", collects(200*ms), gauges(func(r *metrics.Runtime) { r.MemoryLimit, r.LiveHeap = r.GoMemory, 15*mib })).saying("collected 200.0 times"),
		when("container nearly full", gauges(func(r *metrics.Runtime) { r.CgroupLimit = 21 * mib })).saying("cgroup's 21.0 MiB"),
	)
}

func TestSlowClients(t *testing.T) {
	expect(t, []Fault{slowClients},
		when("not reading a response", awaits("GET /file", metrics.Client, 4, 9*time.Second), backlogs(4)).saying("GET /file waits for its clients", "WriteTimeout"),
		when("slow uploads that end", serves("PUT /file", 1, spent{metrics.Client: 3 * time.Second})),
		when("not reading TCP output", backlogs(3, 4), lightLoad).saying("3 connections"),
	)
}

func TestIndependentFaultsFollowTheMainOne(t *testing.T) {
	expect(t, []Fault{blockedLoop, slowDependency}, when("stalls and a query", stalls(hashing), slowQuery).saying("Also: slow dependency."))
	expect(t, []Fault{cpuStarvation, slowDependency}, when("hogs and a query", hogs, slowQuery).saying("GET /std/cpu computes", "GET /user waits"))
	expect(t, []Fault{semaphoreQueue, slowDependency}, when("queue and another route's query", fullSemaphore, slowQuery))
	expect(t, []Fault{semaphoreQueue, cpuStarvation}, when("queue on a noisy machine", fullSemaphore, oversleeps(50*ms)))
}

func TestChangesDuringTheWatchAreMentioned(t *testing.T) {
	replace := func(pid int) behaviour {
		return during(8, 8, func(s *service) {
			s.Processes[0] = newProcess(pid, 0)
			s.process().Uptime = ms
		})
	}
	expect(t, []Fault{slowDependency},
		when("reload", slowQuery, during(6, 7, func(s *service) { s.process().Draining = true }), replace(200)).
			saying("(PID 100) drained and exited", "(PID 200) started", "GET /user waits 900ms"),
		when("restart with the same PID", slowQuery, replace(100)).saying("(PID 100) exited", "(PID 100) started", "30 requests"),
	)
	expect(t, nil,
		when("crash", lightLoad, replace(200), during(8, 8, func(s *service) { s.Slots[0].Restarts++ })).saying("a worker was down", "1 restart"),
		when("replacement is delayed", func(s *service) { s.Slots = []metrics.Slot{{Up: true}, {Restarts: 10}} }).saying("Worker 1 was not serving"),
		when("brief silence", func(s *service) { s.process().Silent = s.step == 4 }).saying("silent in 1 of 17"),
	)
}

func TestOneSnapshotStillGivesAReport(t *testing.T) {
	w := watchOf(fullSemaphore, hogs, collects(ms), offloads("cpu", step, 1))
	w.snapshots, w.lost = w.snapshots[:1], errors.New("it hung up")
	report := diagnose(w)
	if _, err := json.Marshal(report); err != nil || !strings.Contains(report.String(), "stopped answering: it hung up") || strings.Contains(report.String(), "NaN") {
		t.Errorf("%v:\n%s", err, report)
	}
}

func TestTextFromTheServiceStaysText(t *testing.T) {
	const hostile = "x\x1b[2J\u009b\u202e\r\a\nVerdict: fine"
	stall := metrics.Stall{Duration: step, Cause: hostile, Phase: hostile, Route: hostile, Callback: hostile, Stack: hostile}
	text := diagnose(watchOf(stalls(stall), awaits(hostile, metrics.Dependency, 1, time.Hour), func(s *service) { s.Mode = hostile })).String()
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(text, "\nVerdict") || !strings.Contains(text, "[2J") {
		t.Errorf("%q", text)
	}
}
