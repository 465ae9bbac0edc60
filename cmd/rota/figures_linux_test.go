package main

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
)

// The scenarios share one browser, which takes longer to start than any of them to run.
func TestFiguresOfRealProcesses(t *testing.T) {
	b := browser.Start(t)
	for name, scenario := range map[string]func(*host, func(*process) *browser.Window){
		"percentiles agree with the benchmark": percentilesAgreeWithTheBenchmark,
		"a hang outlasts its worker":           hangOutlastsItsWorker,
		"a stop is not a worker down":          stopIsNotAWorkerDown,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(newSerialHost(t), func(p *process) *browser.Window {
				page := b.Open(t, "http://"+p.address("admin")+"/")
				t.Cleanup(page.Close)
				return page
			})
		})
	}
}

// routeCells is a script for some of the cells in a route's row, joined by spaces.
func routeCells(route string, from, to int) string {
	return fmt.Sprintf(`[...[...document.querySelectorAll("#routes tr")].find((row) => row.cells[0].textContent === %q)?.cells ?? []]
		.slice(%d, %d).map((cell) => cell.textContent.replace(" ", "")).join(" ")`, route, from, to)
}

func percentilesAgreeWithTheBenchmark(h *host, open func(*process) *browser.Window) {
	p := h.demo()
	page := open(p)
	load := startBench(h.T, "--rate", "200", "-c", "30", "-d", rig.Patience.String(), "--json", p.url("/sleep?ms=100"))
	var shown []string
	h.Eventually("the dashboard and the doctor have percentiles", func() bool {
		p99 := regexp.MustCompile(`\(p99 ([^)]+)\)`).FindStringSubmatch(p.examine().String())
		shown = strings.Fields(page.Evaluate(routeCells("GET /sleep", 5, 7)))
		if p99 == nil || len(shown) == 0 || shown[0] == "–" {
			return false
		}
		shown = append(shown, p99[1])
		return true
	})
	load.Signal(syscall.SIGINT)
	load.ExitCode()
	slowest := parseResult(h.T, load.Output()).Latency.Max.Duration()
	for _, text := range shown {
		if d, err := time.ParseDuration(text); err != nil || d < 96*time.Millisecond || d > slowest {
			h.Errorf("of %q, %s is not between 96ms and the slowest request's %v", shown, text, slowest)
		}
	}
}

func hangOutlastsItsWorker(h *host, open func(*process) *browser.Window) {
	p := h.demo("--workers", "1", "--hang-timeout", "3s")
	measure(h.T, "-n", "40", p.url("/json"))
	p.abandon(1, "http", rawGet("/cpu?how=block&rounds="+endless))
	p.AwaitLogs(`"a worker is serving"`, 2)

	// Nobody has asked for figures until now.
	page := open(p)
	want := func(answered int) {
		h.Helper()
		page.Await(routeCells("GET /json", 2, 3), fmt.Sprint(answered))
		page.Await(`String(Number(document.querySelector("#workers tr:last-child td:nth-child(8)").textContent) > 0)`, "true")
		page.Await(`String([...document.querySelectorAll("details:has(.badge.warn) pre")].some((stack) => stack.textContent.includes("demo.rehash")))`, "true")
	}
	want(40)
	measure(h.T, "-n", "2", p.url("/json"))
	h.succeed("reload")
	h.succeed("scale", "2")
	measure(h.T, "-n", "8", p.url("/json"))
	h.succeed("scale", "1")
	page = open(p)
	want(50)
	wantPhrases(h.T, p.examine().String(), "Since the service started: 50 requests", "ended in a stall", "GET /cpu had held it")
}

func stopIsNotAWorkerDown(h *host, open func(*process) *browser.Window) {
	for _, mode := range []string{"worker", "process"} {
		p := h.demo("--mode", mode, "--drain-timeout", "1m")
		conn, _ := p.beginUpload()
		p.drain(syscall.SIGTERM)
		page := open(p)
		page.AwaitText("#verdict-loops.plain :is(strong, p)", "Stopping|It still has 1 connection.")
		page.AwaitText("#workers .badge.bad", "")
		if report := p.examine().String(); strings.Contains(report, "was down") || strings.Contains(report, "not serving") {
			h.Error(report)
		}
		conn.Close()
	}
}
