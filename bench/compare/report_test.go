//go:build linux

package main

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"
	"testing"
)

func roundsOf(m metric, values ...float64) rounds {
	var r rounds
	for _, value := range values {
		r = append(r, sample{m: value})
	}
	return r
}

func TestMedianOfOddAndEvenCounts(t *testing.T) {
	for want, values := range map[float64][]float64{7: {7}, 2: {9, 1, 2}, 2.5: {4, 1, 3, 2}} {
		original := slices.Clone(values)
		if got := median(values); got != want {
			t.Errorf("median(%v) = %v, want %v", original, got, want)
		}
		if !slices.Equal(values, original) {
			t.Errorf("median reordered %v", original)
		}
	}
}

func TestReportJudgesTheMedianOfPerRoundRatios(t *testing.T) {
	r := row{name: "n", title: "t", metrics: []metric{rate}, ratios: []metric{rate}, targets: []target{
		{rate, fasthttp, atLeast, 2}, // The ratio of the medians is only 1.5.
		{rate, gnet, atLeast, 1},
		{rate, "", under, 300},
	}}
	got := report(r, []result{
		{rota, roundsOf(rate, 100, 300, 400)},
		{fasthttp, roundsOf(rate, 50, 300, 200)},
		{gnet, roundsOf(rate, 200, 400, 400)},
	})
	const want = `### n: t

Rounds: 3.

| server   | rate  | rota ÷ peer: rate  | rota's target        |
| -------- | ----- | ------------------ | -------------------- |
| rota     | 300/s |                    | rate < 300/s: MISSED |
| fasthttp | 200/s | 2.00× (1.00..2.00) | rate ≥ 2.00×: met    |
| gnet     | 400/s | 0.75× (0.50..1.00) | rate ≥ 1.00×: MISSED |
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestReportWithoutRotaJudgesNothing(t *testing.T) {
	if got := report(idleRow, []result{{gnet, roundsOf(perConnection, 500)}}); strings.Contains(got, rota) {
		t.Errorf("got\n%s", got)
	}
}

func TestBottleneckNamesTheSaturatedSide(t *testing.T) {
	tests := []struct {
		server, client float64
		want           string
	}{
		{100, 60, ""},
		{100, 95, ""},
		{80, 99, "The client's core"},
		{50, 40, "Neither side"},
	}
	for _, test := range tests {
		got := bottleneck(rounds{{serverBusy: test.server, clientBusy: test.client}})
		if !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("server %v%%, client %v%%: got %q, want %q", test.server, test.client, got, test.want)
		}
	}
}

func TestSenselessOptionsAreNamed(t *testing.T) {
	for _, arg := range []string{"-rows=nope", "-servers=", "-rounds=0", "-duration=2h", "-plot=missing/plot.svg", "stray"} {
		name, _, _ := strings.Cut(arg, "=")
		if _, err := parseOptions([]string{arg}, io.Discard); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}

func contest() outcome {
	r := row{name: "n", title: "a <b>", metrics: []metric{rate}, saturates: true, plotted: true, targets: []target{
		{rate, fasthttp, atLeast, 1.5}, {rate, gnet, atLeast, 1},
	}}
	bound := sample{rate: 200, serverBusy: 70, clientBusy: 99}
	return outcome{row: r, results: []result{
		{rota, rounds{bound, bound, {rate: 200, serverBusy: 99}}},
		{fasthttp, roundsOf(rate, 100, 100, 300)},
		{gnet, roundsOf(rate, 400, 400, 100)},
	}}
}

func TestSummaryListsOnlyWhatWentAgainstRota(t *testing.T) {
	const want = `## Summary

### Targets missed

| row | against | target       | measured                                               |
| --- | ------- | ------------ | ------------------------------------------------------ |
| n   | gnet    | rate ≥ 1.00× | 0.50× (0.50..2.00), with the generator as Rota's limit |

### Where Rota loses

| row | figure | peer | rota's | the peer's | rounds lost |
| --- | ------ | ---- | ------ | ---------- | ----------- |
| n   | rate   | gnet | 200/s† | 400/s      | 2 of 3      |
`
	if got := summary([]outcome{contest()}); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestPlotIsXMLWithBarsInProportion(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(plot([]outcome{contest(), {row: plaintextRow}}, machine{model: "A & B"})), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 3 || svg.Bars[0].Width != barWidth/2.0 || svg.Bars[2].Width != barWidth {
		t.Errorf("got %v", svg.Bars)
	}
}
