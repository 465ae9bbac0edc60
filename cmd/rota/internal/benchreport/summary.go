package benchreport

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rota/rota/bench"
)

// summary is a result in words, as both the terminal and the page give it.
type summary struct {
	Target, Load, Headline string
	// Steps is a sweep's, and Detail then says which of them the rest describes.
	Steps    table
	Detail   string
	Tables   []table
	Targets  table // without rows, unless the run had several requests
	Notes    []string
	Warnings []string
}

// Summary describes a result for a terminal.
func Summary(r bench.Result) string {
	s := summarize(r)
	parts := []string{paragraph(s.Target, s.Load), paragraph(s.Headline)}
	if len(s.Steps.Rows) > 0 {
		parts = append(parts, s.Steps.String(), paragraph(s.Detail))
	}
	for _, t := range s.Tables {
		parts = append(parts, t.String())
	}
	if len(s.Targets.Rows) > 0 {
		parts = append(parts, s.Targets.String())
	}
	parts = append(parts, paragraph(s.Notes...))
	for _, warning := range s.Warnings {
		parts = append(parts, paragraph("Warning: "+warning))
	}
	return strings.Join(parts, "\n")
}

func summarize(r bench.Result) summary {
	s := summary{
		Target: target(r), Load: load(r), Headline: throughput(r),
		Tables: []table{outcomes(r)}, Targets: targets(r), Notes: notes(r), Warnings: warnings(r),
	}
	if r.Latency.Samples > 0 {
		s.Tables = append(s.Tables, latencies(r))
	}
	// A sweep that was interrupted in its first step has found nothing, and is told as that step.
	if r.Sweep != nil && len(r.Sweep.Steps) > 0 {
		s.Steps = steps(r.Sweep)
		s.Headline, s.Detail = finding(r.Sweep), "At "+perSecond(r.Settings.Rate)+": "+s.Headline
	}
	return s
}

func target(r bench.Result) string {
	if len(r.Targets) > 0 {
		return counted(len(r.Targets), "target") + " on " + r.Settings.URL
	}
	return strings.TrimSpace(r.Settings.Method + " " + r.Settings.URL)
}

func load(r bench.Result) string {
	s := r.Settings
	link, depth := "connection", fmt.Sprintf("pipelined %d deep", s.Pipeline)
	if r.Datagrams != nil {
		link, depth = "socket", "up to "+grouped(s.Pipeline)+" datagrams in flight on each"
	}
	parts := []string{counted(s.Connections, link) + " on " + counted(s.Loops, "thread")}
	if s.Pipeline > 1 {
		parts = append(parts, depth)
	}
	if s.HTTP2 {
		parts = append(parts, "HTTP/2 with "+counted(s.Streams, "stream")+" each")
	}
	if s.NewConnections {
		parts = append(parts, "a new one for each request")
	}
	if s.BodyBytes > 0 {
		parts = append(parts, "a body of "+size(float64(s.BodyBytes)))
	}
	switch {
	case r.Sweep != nil && len(r.Sweep.Steps) > 0:
		parts = append(parts, "a sweep in steps of "+seconds(cmp.Or(s.DurationSeconds, r.DurationSeconds)))
	case s.Rate > 0:
		parts = append(parts, "a fixed rate of "+perSecond(s.Rate)+" for "+seconds(r.DurationSeconds))
	default:
		parts = append(parts, "a closed loop for "+seconds(r.DurationSeconds))
	}
	if s.WarmupSeconds > 0 {
		parts = append(parts, "after a warm-up of "+seconds(s.WarmupSeconds))
	}
	return strings.Join(parts, ", ")
}

func throughput(r bench.Result) string {
	text := figure(r.RequestsPerSecond) + " successful requests/s"
	if r.Latency.Samples > 0 {
		text += ", p99 " + latency(r.Latency.P99)
	}
	if r.Counts.Failures() > 0 {
		text += ", " + percent(failureShare(r)) + " failed"
	}
	return text
}

func failureShare(r bench.Result) float64 { return ratio(r.Counts.Failures(), r.Counts.Total()) }

func finding(sweep *bench.SweepResult) string {
	if sweep.HighestRate == 0 {
		return "No rate held a p99 of " + latency(sweep.P99)
	}
	text := fmt.Sprintf("%s requests/s held a p99 of %s", figure(sweep.HighestRate), latency(sweep.P99))
	if !slices.ContainsFunc(sweep.Steps, func(s bench.Step) bool { return s.Rate > sweep.HighestRate }) {
		text += ", and no higher rate was tried"
	}
	return text
}

func steps(sweep *bench.SweepResult) table {
	t := table{Head: row{Label: "Step", Figures: []string{"Rate", "Successes", "p50", "p99", "Failed"}}}
	for i, step := range sweep.Steps {
		r, l := step.Result, step.Result.Latency
		t.add(fmt.Sprint(i+1), cmp.Or(step.Reason, "held"), perSecond(step.Rate), perSecond(r.RequestsPerSecond),
			measured(l.P50, l.Samples), measured(l.P99, l.Samples), percent(failureShare(r)))
	}
	return t
}

func outcomes(r bench.Result) table {
	t := table{Head: row{Label: "Outcome", Figures: []string{"Count", "Share"}}}
	add := func(label string, n int64, remark string) {
		t.add(label, remark, grouped(n), percent(ratio(n, r.Counts.Total())))
	}
	successes, refusals, others := map[int]int64{}, map[string]int64{}, map[int]int64{}
	refusedStreams := r.Counts.Refusals
	for code, n := range r.Statuses {
		switch {
		case code/100 == 2:
			successes[code] = n
		case code == 429 || code == 503:
			refusals[fmt.Sprint(code)] = n
			refusedStreams -= n
		default:
			others[code] = n
		}
	}
	if r.Settings.HTTP2 && refusedStreams > 0 {
		refusals["REFUSED_STREAM"] = refusedStreams
	}
	add("Successes", r.Counts.Successes, breakdown(successes))
	if r.Settings.Method != "" || len(r.Targets) > 0 {
		add("Refusals", r.Counts.Refusals, breakdown(refusals))
		add("Other statuses", r.Counts.OtherStatuses, breakdown(others))
	}
	if r.Datagrams != nil {
		add("Lost", r.Datagrams.Lost, "(no echo in "+seconds(r.Settings.TimeoutSeconds)+")")
		add("Errors", r.Counts.ConnectionErrors, breakdown(r.Errors))
		return t
	}
	add("Time-outs", r.Counts.Timeouts, "")
	add("Connection errors", r.Counts.ConnectionErrors, breakdown(r.Errors))
	return t
}

func breakdown[K cmp.Ordered](counts map[K]int64) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		part := fmt.Sprint(key)
		if len(counts) > 1 {
			part += " × " + grouped(counts[key])
		}
		parts = append(parts, part)
	}
	if parts == nil {
		return ""
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

type statistic struct {
	name  string
	value bench.Milliseconds
}

func statistics(l bench.Latency) []statistic {
	return []statistic{
		{"mean", l.Mean}, {"stddev", l.StdDev}, {"min", l.Min}, {"p50", l.P50}, {"p75", l.P75},
		{"p90", l.P90}, {"p99", l.P99}, {"p99.9", l.P999}, {"p99.99", l.P9999}, {"max", l.Max},
	}
}

func latencies(r bench.Result) table {
	t := table{Head: row{Label: "Latency", Figures: []string{""}, Remark: "from each request's send"}}
	if r.Settings.Rate > 0 {
		t.Head.Remark = "from when each request was due"
	}
	for _, s := range statistics(r.Latency) {
		t.add(s.name, "", latency(s.value))
	}
	return t
}

func notes(r bench.Result) []string {
	flow := func(bytes int64) string { return size(ratio(float64(bytes), r.DurationSeconds)) + "/s" }
	traffic := fmt.Sprintf("Traffic: %s received, %s sent", flow(r.BytesReceived), flow(r.BytesSent))
	if r.Reconnects > 0 {
		traffic += ", " + counted(r.Reconnects, "new connection")
	}
	generator := "Generator: " + percent(r.Generator.Utilization) + " busy"
	if lag := r.Generator.Lag; lag.Samples > 0 {
		generator += ", p99 " + latency(lag.P99) + " behind its schedule"
	}
	lines := []string{traffic, generator}
	if d := r.Datagrams; d != nil {
		lines = append(lines, fmt.Sprintf("Echoes: %s reordered, %s late or repeated", grouped(d.Reordered), grouped(d.LateOrRepeated)))
	}
	if r.Unfinished > 0 {
		unfinished := "Still under way when the run ended: " + counted(r.Unfinished, "request")
		if r.Unsent > 0 && r.Settings.Rate > 0 {
			unfinished += ", " + grouped(r.Unsent) + " of them never sent"
		}
		lines = append(lines, unfinished)
	}
	return lines
}
