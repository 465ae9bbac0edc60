package dashboard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
)

// virtualTime makes each of the page's pauses end at once, a second later on its calendar.
// Its requests have no time limit, as the test holds each until it has something to say.
const virtualTime = `{
	let now = Date.parse("2030-01-01T12:00:00Z");
	Date.now = () => now;
	window.skip = (ms) => { now += ms; };
	window.pauses = 0;
	window.setTimeout = (callback) => { skip(1000); pauses++; queueMicrotask(callback); };
	AbortSignal.timeout = () => undefined;
}`

// page is the dashboard, under a prefix of a server whose every answer to a poll is given by the test.
type page struct {
	*browser.Window
	t        *testing.T
	home     string
	answers  chan http.HandlerFunc
	answered int
}

func openPage(t *testing.T, b *browser.Browser) *page {
	p := &page{t: t, answers: make(chan http.HandlerFunc, 1)}
	mux := http.NewServeMux()
	mux.Handle("/admin/", http.StripPrefix("/admin", Handler()))
	mux.HandleFunc("/admin/debug/vitals", func(w http.ResponseWriter, r *http.Request) {
		select {
		case answer := <-p.answers:
			answer(w, r)
		case <-t.Context().Done():
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.home = server.URL + "/admin/"
	p.Window = b.Open(t, p.home, virtualTime)
	t.Cleanup(p.Close)
	p.Resize(1280, 1400)
	return p
}

// answer serves one poll, and waits until the page has dealt with it.
func (p *page) answer(handler http.HandlerFunc) {
	p.t.Helper()
	select {
	case p.answers <- handler:
	case <-time.After(rig.Patience):
		p.t.Fatal("the page did not poll")
	}
	p.answered++
	p.Await(`String(window.pauses)`, fmt.Sprint(p.answered))
}

// show answers a poll with each snapshot.
func (p *page) show(snapshots ...metrics.Snapshot) {
	p.t.Helper()
	for _, snapshot := range snapshots {
		body, err := json.Marshal(withTotals(snapshot))
		if err != nil {
			p.t.Fatal(err)
		}
		p.answer(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
	}
	p.AwaitText("#lost", "")
}

// withTotals adds the workers' counts to the totals that a test has given for those that have ended.
func withTotals(s metrics.Snapshot) metrics.Snapshot {
	s.Totals = new(cmp.Or(s.Totals, new(metrics.Totals)).Clone())
	for _, p := range s.Processes {
		for _, w := range p.Workers {
			for name, r := range w.Routes {
				s.Totals.AddRoute(name, r)
			}
			s.Totals.CountStalls(w.ID, w.Stalls[metrics.Blocked])
		}
	}
	return s
}

// awaitPlotted reads a chart as a person would, against the labels of its linear axis. Lines
// are joined by "|", and the strokes of a broken line by " / ". Values are in the axis's unit.
func (p *page) awaitPlotted(chart, want string) {
	p.t.Helper()
	p.Await(fmt.Sprintf(`{
		const levels = [...document.querySelectorAll("#%[1]s .level")];
		const [bottom, top] = [levels[0], levels.at(-1)].map((level) => level.getAttribute("y") - 0.5);
		const value = (y) => Math.round((bottom - y) / (bottom - top) * parseFloat(levels.at(-1).textContent));
		const stroke = (d) => [...d.matchAll(/,([\d.]+)/g)].map((match) => value(match[1])).join(" ");
		[...document.querySelectorAll("#%[1]s path")].map((path) => path.getAttribute("d").split("M").slice(1).map(stroke).join(" / ")).join("|");
	}`, chart), want)
}

// service is a cluster of one process for each worker, after some seconds of steady load.
func service(seconds, workers int) metrics.Snapshot {
	s := metrics.Snapshot{Version: metrics.Version, Mode: "process", Bounds: metrics.Bounds[:]}
	s.Processes = []metrics.Process{{Name: "main", PID: 99, Uptime: time.Duration(seconds) * time.Second, Runtime: metrics.Runtime{Resident: 8 << 20}}}
	for id := range workers {
		s.Processes = append(s.Processes, workerProcess(id, 100+id, seconds))
		s.Slots = append(s.Slots, metrics.Slot{Up: true})
	}
	return s
}

// workerProcess is awake a quarter of the time, and answers 10 requests a second for each of its ID plus one.
func workerProcess(id, pid, seconds int) metrics.Process {
	uptime := time.Duration(seconds) * time.Second
	return metrics.Process{
		Name: fmt.Sprint("worker-", id), PID: pid, Uptime: uptime,
		Runtime:  metrics.Runtime{CPU: uptime / 2, Resident: 32 << 20},
		Buffered: 16 << 20, Budget: 64 << 20,
		Workers: []metrics.Worker{{
			ID: id, Connections: 30, Paused: 5,
			Loop: metrics.Loop{
				Busy: uptime / 4, SecondMax: 2 * time.Millisecond,
				Phases: map[string]time.Duration{"timers": uptime / 20, "poll": uptime / 5},
				Queues: map[string]int64{"timers": 900, "posted": 2, "slices": 1, "tasks": 7},
			},
			Routes: map[string]metrics.Route{"GET /a": route(http.StatusOK, 10*(id+1)*seconds, 2*time.Millisecond, metrics.Running)},
		}},
	}
}

func route(status, requests int, each time.Duration, on metrics.Activity) metrics.Route {
	var one, all metrics.Histogram
	one.Record(each)
	all.Add(one, int64(requests))
	r := metrics.Route{Latency: map[int]metrics.Histogram{status: all}, Spent: map[string]float64{on.String(): all.Sum}}
	for range requests {
		r.Distribution.Record(each)
	}
	return r
}

// firstWorker is that of a snapshot from service.
func firstWorker(s metrics.Snapshot) *metrics.Worker { return &s.Processes[1].Workers[0] }

func stall(number int) metrics.Stall {
	return metrics.Stall{
		Number: int64(number), Began: time.Date(2030, 1, 1, 11, 0, number, 0, time.UTC), Duration: 300 * time.Millisecond,
		Cause: metrics.Blocked, Phase: "poll", Route: "GET /a", Callback: "main.handle", Stack: fmt.Sprint("stack ", number),
	}
}
