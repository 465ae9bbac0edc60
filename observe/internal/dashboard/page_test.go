package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/browser"
)

type counts = map[string]int64

// The scenarios share one browser, which takes longer to start than any of them to run.
func TestPageInChromium(t *testing.T) {
	b := browser.Start(t)
	for name, scenario := range map[string]func(*page){
		"charts are drawn from the data":            chartsAreDrawnFromTheData,
		"latency is that of the last second":        latencyIsThatOfTheLastSecond,
		"replaced workers make no spike":            replacedWorkersMakeNoSpike,
		"a long stall stays within its phase":       longStallStaysWithinItsPhase,
		"verdicts tell the causes apart":            verdictsTellTheCausesApart,
		"refusals have their reasons":               refusalsHaveTheirReasons,
		"the headline says what it covers":          headlineSaysWhatItCovers,
		"each protocol has a card while it is used": eachProtocolHasACardWhileItIsUsed,
		"percentiles are true":                      percentilesAreTrue,
		"ended workers stay in the figures":         endedWorkersStayInTheFigures,
		"a start or a stop is no fault":             startOrStopIsNoFault,
		"markup stays text":                         markupStaysText,
		"an open stack outlasts refreshes":          openStackOutlastsRefreshes,
		"an empty service says so":                  emptyServiceSaysSo,
		"many workers fit a narrow dark window":     manyWorkersFitNarrowDarkWindow,
		"old samples are dropped":                   oldSamplesAreDropped,
		"a hidden page does not poll":               hiddenPageDoesNotPoll,
	} {
		t.Run(name, func(t *testing.T) {
			p := openPage(t, b)
			scenario(p)
			p.CheckClean(p.home)
		})
	}
	t.Run("a lost server is reported and retried", func(t *testing.T) { lostServerIsReportedAndRetried(openPage(t, b)) })
}

func chartsAreDrawnFromTheData(p *page) {
	// The last step is of two seconds on the processes' clocks, and one on the page's.
	last := service(13, 2)
	for i := range last.Processes {
		last.Processes[i].Pools = map[string]metrics.Pool{"blocking": {Size: 64}}
		last.Processes[i].Semaphores = map[string]metrics.Semaphore{"own": {Limit: 8, InUse: 2}, "shared": {Limit: 8, InUse: 2, Shared: true}}
		last.Processes[i].Upstreams = map[string]metrics.Upstream{"users:80": {Waiting: metrics.Occupancy{Now: 3}}}
	}
	p.show(service(10, 2), service(11, 2), last)
	p.AwaitText("#pools td:nth-child(2)", "0 of 128")
	p.AwaitText("#semaphores td:nth-child(2)", "6 of 24|6 of 8")
	p.AwaitText("#upstreams td:is(:nth-child(1), :nth-child(4))", "users:80|9")
	p.awaitPlotted("throughput", "10 10|20 20")
	p.awaitPlotted("utilisation", "25 25|25 25")
	p.awaitPlotted("queues", "3 3 3|7 7 7|3 3 3|7 7 7")
	p.awaitPlotted("connections", "30 30 30|5 5 5|30 30 30|5 5 5")
	p.awaitPlotted("cpu", "0 0|50 50|50 50")
	p.awaitPlotted("resident", "8 8 8|32 32 32|32 32 32")
	p.awaitPlotted("buffered", "0 0 0|16 16 16|16 16 16")
	p.AwaitText(".mark", "100 ms|budget 64 MiB")
	p.AwaitText("#routes td", "GET /a|30/s|390|0|0|1.99 ms|1.99 ms|running 100%|–")
	p.Await(`[...document.querySelectorAll("#workers tr:last-child a")].map((a) => a.getAttribute("href")).join(" ")`,
		"debug/pprof/profile?worker=1&seconds=5 debug/pprof/heap?worker=1 debug/pprof/goroutine?worker=1&debug=1")

	p.Hover("#lag .plot")
	p.AwaitText(".tooltip p", "worker 02 ms|worker 12 ms")
	p.Click(`#picker [value="1"]`)
	p.awaitPlotted("throughput", "20 20")
	p.awaitPlotted("resident", "8 8 8|32 32 32")
}

func latencyIsThatOfTheLastSecond(p *page) {
	after := service(1001, 1)
	firstWorker(after).Routes["GET /new"] = route(http.StatusBadGateway, 2, 400*time.Millisecond, metrics.Dependency)
	p.show(service(1000, 1), after)
	p.Hover("#latency .plot")
	p.AwaitText(".tooltip b", "394 ms|1.99 ms")
	p.awaitPlotted("errors", "2|0")
}

func percentilesAreTrue(p *page) {
	// Two slow requests in a step of one second are under 1% of all, however long the other step is.
	const name = "GET /a"
	first, second, third := service(10, 1), service(11, 1), service(15, 1)
	var totals metrics.Totals
	add := func(s metrics.Snapshot, requests int, each time.Duration) {
		totals.AddRoute(name, route(http.StatusOK, requests, each, metrics.Running))
		firstWorker(s).Routes[name] = totals.Clone().Routes[name]
	}
	add(first, 1000, time.Hour)
	add(second, 2, 45*time.Second)
	add(third, 198, 101*time.Millisecond)
	p.show(first, second)
	p.AwaitText("#totals div:is(:nth-child(2), :nth-child(3)) dd", "44 s|44 s")
	p.show(third)
	p.AwaitText("#totals div:is(:nth-child(2), :nth-child(3)) dd", "100 ms|100 ms")
	p.AwaitText("#workers tr:last-child td:nth-child(6), #routes td:is(:nth-child(6), :nth-child(7))", "100 ms|100 ms|100 ms")

	// A worker of an older release sends no distribution.
	fourth := service(16, 1)
	firstWorker(fourth).Routes = map[string]metrics.Route{name: firstWorker(third).Routes[name], "GET /old": {Latency: route(http.StatusOK, 9, time.Second, metrics.Running).Latency}}
	p.show(fourth)
	p.AwaitText("#totals div:nth-child(3) dd, #routes td:nth-child(7)", "–|100 ms|–")
}

func endedWorkersStayInTheFigures(p *page) {
	before, after := service(10, 1), service(11, 1)
	hung := workerProcess(0, 100, 11)
	hung.Workers[0].RecentStalls = []metrics.Stall{stall(1)}
	hung.Workers[0].RecentStalls[0].Ongoing = true
	after.Totals = new(metrics.Totals)
	after.Totals.AddRoute("GET /a", hung.Workers[0].Routes["GET /a"])
	after.Totals.CountStalls(0, 1)
	after.Totals.KeepStalls(hung)
	after.Processes[1] = workerProcess(0, 200, 0)
	successor := firstWorker(after)
	successor.Routes, successor.Stalls = nil, map[metrics.Cause]int64{metrics.Blocked: 30}
	for number := range 30 {
		successor.RecentStalls = append(successor.RecentStalls, stall(2+number))
	}
	p.show(before, after)
	p.AwaitText("#routes td:nth-child(-n+3)", "GET /a|10/s|110")
	p.AwaitText("#workers tr:last-child td:nth-child(8)", "31")
	p.AwaitText("details:last-child :is(.badge, pre)", "its process ended|stack 1")
}

func startOrStopIsNoFault(p *page) {
	s := service(10, 2)
	s.Processes, s.Slots, s.Starting = s.Processes[:2], make([]metrics.Slot, 2), true
	p.show(s)
	p.AwaitText("#verdict-loops.plain strong, #workers .badge", "Starting|primary|starting|starting")
	s.Starting, s.Stopping, s.Processes[1].Draining = false, true, true
	p.show(s)
	p.AwaitText("#verdict-loops.plain :is(strong, p), #workers .badge", "Stopping|It still has 30 connections.|primary|draining|stopped")
}

func replacedWorkersMakeNoSpike(p *page) {
	reloading := func(seconds int) metrics.Snapshot {
		s := service(seconds, 1)
		s.Processes[1].Draining = true
		s.Processes = append(s.Processes, workerProcess(0, 200, seconds+500))
		return s
	}
	p.show(service(10, 1), service(11, 1), reloading(12), reloading(13))
	p.AwaitText("#workers .badge", "primary|draining|serving")
	p.awaitPlotted("throughput", "10 10 20")

	silent, down := service(14, 2), service(15, 2)
	silent.Processes[2].Silent, silent.Slots[1].Up = true, false
	p.show(silent)
	p.AwaitText("#workers .badge", "primary|serving|silent")
	p.AwaitText("#verdict-loops p", "worker-1, pid 101, does not answer.")
	down.Processes, down.Slots[1] = down.Processes[:2], metrics.Slot{Restarts: 3}
	p.show(down)
	p.AwaitText("#workers .badge", "primary|serving|down")

	// First the pid is used again, and then the worker's ID within one process.
	newLoop := service(4, 1)
	newLoop.Processes[1].Workers = workerProcess(0, 100, 1).Workers
	p.show(service(2, 1), service(3, 1), newLoop)
	p.awaitPlotted("throughput", "10 10 20 10 10 / 10")
}

func longStallStaysWithinItsPhase(p *page) {
	stalled := func(seconds int, ongoing bool) metrics.Snapshot {
		s, held := service(10+seconds, 1), time.Duration(seconds)*time.Second
		worker := firstWorker(s)
		worker.Loop = firstWorker(service(10, 1)).Loop
		worker.Loop.Busy += held
		worker.RecentStalls = []metrics.Stall{{Phase: "close", Ongoing: ongoing}}
		if !ongoing {
			worker.Loop.Phases["close"] = held
		}
		return s
	}
	p.show(service(9, 1), service(10, 1), stalled(1, true), stalled(2, false))
	// From the top of the stack down: close, poll and the two phases above it, timers and the two above it.
	p.awaitPlotted("phases", "25 100 100"+strings.Repeat("|25 0 0", 3)+strings.Repeat("|5 0 0", 3))
}

func verdictsTellTheCausesApart(p *page) {
	standing := metrics.Occupancy{Now: 4, Seconds: 4}
	for _, c := range []struct {
		want   string
		change func(*metrics.Process, *metrics.Worker)
	}{
		{"", func(*metrics.Process, *metrics.Worker) {}},
		{"Worker 0 is blocked|For 2 s so far, in GET /a.", func(_ *metrics.Process, w *metrics.Worker) {
			w.Loop.Held, w.RecentStalls = 2*time.Second, []metrics.Stall{{Ongoing: true, Route: "GET /a"}}
			w.Routes["GET /b"] = metrics.Route{Waiting: map[string]metrics.Waiting{"dependency": {Count: 1, Longest: 2 * time.Second}}}
		}},
		{"Worker 0 stalled just now|For 300 ms, in GET /a.", func(_ *metrics.Process, w *metrics.Worker) {
			w.Stalls, w.RecentStalls = map[metrics.Cause]int64{metrics.Blocked: 1}, []metrics.Stall{stall(1)}
		}},
		{"Worker 0 is saturated|It is awake 100% of the time.", func(_ *metrics.Process, w *metrics.Worker) { w.Loop.Busy += time.Second }},
		{"Queue for a semaphore|db has 4 waiting; the mean wait is 200 ms.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Semaphores = map[string]metrics.Semaphore{"db": {Limit: 2, InUse: 2, Granted: 20, Waiting: standing}}
		}},
		{"A pool is refusing|blocking (main.load) has 4 waiting and refuses 3/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Pools = map[string]metrics.Pool{"blocking": {Size: 2, Calls: map[string]metrics.Call{"main.load": {Queued: standing, Refused: 3}}}}
		}},
		{"Slow dependency|GET /b waits 400 ms a request.", func(_ *metrics.Process, w *metrics.Worker) {
			w.Routes["GET /b"] = route(http.StatusOK, 5, 400*time.Millisecond, metrics.Dependency)
			w.Routes["GET /events"] = route(http.StatusOK, 5, time.Minute, metrics.Stream)
		}},
		{"Slow dependency|GET /b has 6 waiting, for up to 9 s.", func(_ *metrics.Process, w *metrics.Worker) {
			w.Routes["GET /b"] = metrics.Route{Waiting: map[string]metrics.Waiting{"dependency": {Count: 6, Longest: 9 * time.Second}}}
		}},
		{"An upstream is failing|Calls to users:80 fail at 2/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Upstreams = map[string]metrics.Upstream{"users:80": {Waiting: metrics.Occupancy{Entered: 10}, Failures: counts{"connect": 2}}}
		}},
		{"A broker is failing|Calls for the topics chat fail at 9/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Topics = map[string]metrics.Topics{"chat": {BrokerFailures: 9}}
		}},
		{"A rate has lost Redis|api allows 4/s without it.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Rates = map[string]metrics.Rate{"api": {Allowed: 4, Fallbacks: 4}}
		}},
		{"Topics are refusing|chat has a full queue, and refuses 5/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Topics = map[string]metrics.Topics{"chat": {Refused: counts{"queue_full": 5}}}
		}},
		{"Slow subscribers|chat aborts 1/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.Topics = map[string]metrics.Topics{"chat": {Aborted: counts{"slow": 1}}}
		}},
		{"Dropping datagrams|:53 drops 7/s.", func(p *metrics.Process, _ *metrics.Worker) {
			p.UDP = map[string]metrics.UDP{":53": {Received: 100, Dropped: counts{"kernel": 7}}}
		}},
		{"Budget nearly spent|worker-0 buffers 60 MiB of 64 MiB.", func(p *metrics.Process, _ *metrics.Worker) { p.Buffered = 60 << 20 }},
	} {
		after := service(11, 1)
		c.change(&after.Processes[1], firstWorker(after))
		p.Evaluate(`skip(60_000); ""`) // so that the case before has no part in the rates
		p.show(service(10, 1), after)
		p.AwaitText(".verdict:not(.good) :is(strong, p)", c.want)
	}
}

func refusalsHaveTheirReasons(p *page) {
	after := service(11, 1)
	process := &after.Processes[1]
	firstWorker(after).Routes["GET /b"] = metrics.Route{Shed: map[metrics.ShedReason]int64{metrics.ShedLoop: 9, "<u>": 1}}
	process.Semaphores = map[string]metrics.Semaphore{"db": {Limit: 2, Refused: map[string]int64{"overloaded": 4, "timeout": 0}}}
	process.Rates = map[string]metrics.Rate{"api": {Refused: 3}, "idle": {}}
	process.Pools = map[string]metrics.Pool{"cpu": {Size: 2, Calls: map[string]metrics.Call{"resize": {Refused: 2}}}}
	p.show(service(10, 1), after)
	p.AwaitText("#refusals td", "Route|GET /b|<u>|1/s|Route|GET /b|Its work queues for a loop|9/s|"+
		"Semaphore|db|The wait was cut short|4/s|Rate|api|The rate is spent|3/s|Pool|cpu|Its queue is full|2/s")
	p.AwaitText("#verdict-queues :is(strong, p)", "Shedding requests|GET /b sheds 9/s. Its work queues for a loop.")
}

func headlineSaysWhatItCovers(p *page) {
	// Four seconds at 2,000 requests a second, and six idle ones.
	for seconds := range 11 {
		s := service(seconds, 1)
		firstWorker(s).Routes["GET /a"] = route(http.StatusOK, 2000*min(seconds, 4), time.Millisecond, metrics.Running)
		p.show(s)
	}
	p.AwaitText("#totals div:first-child dd", "800/s")
	p.Await(`document.querySelector("#totals + p").innerText`,
		"Rates are means over the last 10 s, and percentiles cover the same time. Latency leaves out the wait before the loop polls, which shows as lag.")
}

func eachProtocolHasACardWhileItIsUsed(p *page) {
	const shown = `[...document.querySelectorAll(".scrolls")].filter((e) => e.checkVisibility()).map((e) => e.id).join(" ")`
	before, after := service(10, 2), service(11, 2)
	before.Processes[1].Topics = map[string]metrics.Topics{"unused": {}}
	before.Processes[1].Rates = map[string]metrics.Rate{"unused": {Limit: 5}}
	before.Processes[1].UDP = map[string]metrics.UDP{"unused": {}}
	p.show(before)
	p.Await(shown, "workers routes semaphores pools")
	p.AwaitText("#io-uring", "")

	for i := range after.Processes[1:] {
		process := &after.Processes[1+i]
		process.Rates = map[string]metrics.Rate{"<u>": {Limit: 100, Allowed: 40, Refused: 3, Fallbacks: 1}}
		process.UDP = map[string]metrics.UDP{"<u>": {Received: 50, Sent: 40, Pending: 3, Failed: 1, Dropped: counts{"too_large": 2, "kernel": 0}}}
		process.Topics = map[string]metrics.Topics{"<u>": {
			Subscriptions: 7, Published: 10, Refused: counts{"broker_down": 1}, Lost: 2, Gaps: 3, Skipped: 4, Aborted: counts{"<u>": 5}, BrokerFailures: 6,
		}}
		process.Workers[0].HTTP2 = metrics.HTTP2{Open: 4, Connections: 5, Streams: 100, Resets: counts{"client": 6}, GoAways: counts{"reset_flood": 1}}
		process.Workers[0].IOUring = &metrics.IOUring{InUse: i == 0, Reason: "<u>"}
	}
	after.Moves, after.Totals = metrics.Moves{Moved: 90, Closed: 10}, &metrics.Totals{FailedMoves: 2}
	p.show(after)
	p.Await(shown, "workers routes refusals limiters http2 topics udp moves semaphores pools")
	p.AwaitText("#limiters td", "<u>|100/s|80/s|6/s|2/s")
	p.AwaitText("#http2 td", "8|10/s|200/s|client 12/s|reset_flood 2/s")
	p.AwaitText("#topics td", "<u>|14|20/s|broker_down 2/s|4/s|6/s|8/s|<u> 10/s|12/s")
	p.AwaitText("#udp td", "<u>|100/s|80/s|6|2/s|too_large 4/s")
	p.AwaitText("#moves td", "90|10|2")
	p.AwaitText("#io-uring", "io_uring is not in use on 1 of 2: <u>")
	p.Resize(360, 1400)
	p.Await(`String(document.documentElement.scrollWidth <= 360)`, "true")
}

func markupStaysText(p *page) {
	const markup = `</pre></script><img src=x onerror="document.title='run'"><u>&amp; é`
	hostile := func(seconds int) metrics.Snapshot {
		s := service(seconds, 1)
		process, worker, waiting := &s.Processes[1], firstWorker(s), metrics.Occupancy{Now: 1, Seconds: float64(seconds)}
		process.Name = markup
		process.Semaphores = map[string]metrics.Semaphore{markup: {Waiting: waiting}}
		process.Pools = map[string]metrics.Pool{markup: {Calls: map[string]metrics.Call{markup: {}}}}
		worker.RecentStalls = []metrics.Stall{{Route: markup, Callback: markup, Stack: markup}}
		for _, name := range []string{markup, "__proto__", "constructor"} {
			worker.Routes[name] = route(http.StatusOK, seconds, time.Second, metrics.Dependency)
		}
		return s
	}
	p.show(service(0, 1), hostile(1))
	p.AwaitText("#routes td:nth-child(-n+2)", markup+"|1/s|GET /a|10/s|__proto__|1/s|constructor|1/s")
	p.AwaitText("#stalls :is(.name, pre), #semaphores .name, #pools .name, #verdict-queues .name", strings.Repeat(markup+"|", 6)+markup)
	p.awaitPlotted("waiters", "1")
	p.AwaitText("#waiters .legend", markup+" semaphore")
	p.Hover("#resident .plot")
	p.AwaitText(".tooltip bdi", "main|"+markup)
	p.Await(`String(document.querySelectorAll("main :is(img, script, u)").length)`, "0")
}

func openStackOutlastsRefreshes(p *page) {
	stalled := func(seconds, first, last int) metrics.Snapshot {
		s := service(seconds, 1)
		for number := first; number <= last; number++ {
			firstWorker(s).RecentStalls = append(firstWorker(s).RecentStalls, stall(number))
		}
		return s
	}
	p.show(stalled(1, 1, 2))
	p.Click("#stalls summary")
	p.Evaluate(`getSelection().selectAllChildren(document.querySelector("[open] pre")); ""`)
	p.show(stalled(2, 1, 3), stalled(3, 10, 50), service(4, 1))
	p.AwaitText("[open] pre", "stack 2")
	p.Await(`getSelection().toString()`, "stack 2")
	p.Await(`String(document.querySelectorAll("details").length)`, "21")
	p.AwaitText("details:first-child pre", "stack 50")
}

func emptyServiceSaysSo(p *page) {
	p.show(metrics.Snapshot{Version: metrics.Version})
	p.AwaitText(".empty", "No loop has stalled.|There are no workers.|No request has come yet.|No semaphore is in use.|No pool is in use.")
	for seconds := range time.Duration(2) {
		worker := metrics.Worker{Routes: map[string]metrics.Route{metrics.NoRoute: {}}}
		process := metrics.Process{Uptime: seconds * time.Second, Workers: []metrics.Worker{worker, {ID: 1}}, Pools: map[string]metrics.Pool{"cpu": {}}}
		p.show(metrics.Snapshot{Version: metrics.Version, Processes: []metrics.Process{process}})
	}
	p.awaitPlotted("throughput", "0|0")
	p.AwaitText(".notice", "Nothing to plot yet|Nothing has queued")
	p.Await(`String(document.body.innerHTML.match(/.{20}(NaN|undefined|Infinity)/))`, "null")
}

func manyWorkersFitNarrowDarkWindow(p *page) {
	const background = `getComputedStyle(document.body).backgroundColor`
	p.PreferScheme("light")
	p.show(service(1, 64), service(2, 64))
	p.Await(background, "rgb(244, 245, 247)")
	p.PreferScheme("dark")
	p.Await(background, "rgb(15, 18, 22)")
	p.Resize(360, 1400)
	p.Await(`String(document.documentElement.scrollWidth)`, "360")
	p.Await(`String(document.querySelectorAll("#throughput path").length)`, "64")
	p.Hover("#throughput .plot")
	p.AwaitText(".tooltip :is(p:first-of-type b, small)", "640/s|+56 more")
	p.SaveScreenshot()
}

func oldSamplesAreDropped(p *page) {
	for minute := range 8 {
		s := service(60*minute, 1)
		firstWorker(s).Connections = int64(minute)
		p.show(s)
		p.Evaluate(`skip(59_000); ""`)
	}
	p.awaitPlotted("connections", "3 / 4 / 5 / 6 / 7|5 / 5 / 5 / 5 / 5")
}

func hiddenPageDoesNotPoll(p *page) {
	p.show(service(1, 1))
	p.Evaluate(`{ const real = fetch; window.polls = 0; window.fetch = (...request) => (polls++, real(...request)); ""; }`)
	p.SetState("minimized")
	p.Await(`document.visibilityState`, "hidden")
	p.show(service(2, 1)) // to the poll that was under way
	p.Await(`String(polls)`, "0")
	p.SetState("normal")
	p.Await(`String(polls)`, "1")
}

func lostServerIsReportedAndRetried(p *page) {
	p.show(service(1, 1), service(2, 1))
	for problem, handler := range map[string]http.HandlerFunc{
		"it answered with status 503":                      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"its vitals are of version 2, so reload this page": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"version":2}`) },
		"it cannot be reached": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100") // of which none comes
		},
	} {
		p.answer(handler)
		p.AwaitText("#connection", "Disconnected")
		p.Await(`document.querySelector("#lost").innerText.split(".")[0]`, "No data from the server: "+problem)
	}
	p.show(service(50, 1), service(51, 1))
	p.AwaitText("#connection", "Live")
	p.awaitPlotted("throughput", "10 / 10")
}
