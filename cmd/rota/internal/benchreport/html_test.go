package benchreport

import (
	"bytes"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"

	"pgregory.net/rapid"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/property"
)

func render(t *testing.T, r bench.Result, missed ...string) []byte {
	t.Helper()
	content, err := HTML(r, missed)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestPageInABrowser(t *testing.T) {
	b := browser.Start(t)
	open := func(t *testing.T, r bench.Result, missed ...string) *browser.Window {
		content := render(t, r, missed...)
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
		t.Cleanup(site.Close)
		w := b.Open(t, site.URL+"/report")
		w.Await(`String(document.querySelector("#notes") !== null)`, "true")
		w.CheckClean(site.URL + "/report")
		return w
	}
	t.Run("shows figures, plots and alerts", func(t *testing.T) {
		w := open(t, troubledRun(), "too slow")
		w.AwaitText("#headline", "25,000 successful requests/s, p99 4 ms, 37.5% failed")
		w.AwaitText(".alert", "Threshold missed: too slow|Add connections.")
		w.AwaitText("#throughput figcaption span", "successes|refusals|other statuses|time-outs|connection errors|fixed rate")
		w.AwaitText("#latency .red title", "max at 1 s: 9 ms|max at 2 s: 1.25 s")
		w.Await(`String(document.querySelector("#percentiles path").getBBox().width)`, "390")
	})
	t.Run("plots a sweep, and fits a phone", func(t *testing.T) {
		w := open(t, sweepRun())
		w.AwaitText("#sweep .scatter title", "held at 10,000/s: 2 ms|held at 20,000/s: 4 ms|did not hold at 40,000/s: 900 ms")
		w.Resize(360, 700)
		w.Await(`String(document.documentElement.scrollWidth <= innerWidth)`, "true")
	})
	t.Run("keeps text as text", func(t *testing.T) {
		w := open(t, hostileRun(), hostile)
		w.Await(`String(document.querySelectorAll("script, img").length)`, "0")
		w.Await(`String(document.querySelector("h1").textContent.endsWith("<img src=x>"))`, "true")
	})
}

func TestPageOfARunWithLittleDataHasNoUndefinedNumber(t *testing.T) {
	for _, r := range []bench.Result{
		{},
		{Timeline: []bench.Interval{{}}},
		{Sweep: &bench.SweepResult{P99: 5}},
		{Sweep: &bench.SweepResult{P99: 5, Steps: []bench.Step{{Rate: 10}}}},
		{Latency: bench.Latency{Samples: 1}, Curve: []bench.Percentile{{}, {Percent: 100}}},
		cleanRunWith(func(r *bench.Result) { r.Timeline[0] = bench.Interval{EndSeconds: 1} }),
		cleanRunWith(func(r *bench.Result) { r.Timeline[0].P50, r.Curve[0].Latency = 0, 0 }),
	} {
		if content := render(t, r); bytes.Contains(content, []byte("NaN")) || bytes.Contains(content, []byte("Inf")) {
			t.Errorf("%+v gave:\n%s", r, content)
		}
	}
}

func TestSecondWithoutASuccessIsAGapAndNotZeroLatency(t *testing.T) {
	r := cleanRun()
	r.Timeline = []bench.Interval{r.Timeline[0], {EndSeconds: 1.5}, r.Timeline[1]}
	for _, line := range latencyChart(r).Series {
		if bytes.Count([]byte(line.Path), []byte("M")) != 2 || len(line.Dots) != 2 {
			t.Errorf("got %+v", line)
		}
	}
}

func TestAxisHasRoomForItsValuesAndItsLabels(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		highest := math.Pow(10, rapid.Float64Range(-3, 9).Draw(t, "power"))
		a := linearAxis(highest, figure)
		if top := a.ticks[len(a.ticks)-1]; len(a.ticks) < 3 || len(a.ticks) > maxSteps+2 || top < 0.99*highest || top > 1.5*highest {
			t.Fatalf("%v has the ticks %v", highest, a.ticks)
		}
	})
}
