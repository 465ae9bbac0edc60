package benchreport

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rota/rota/bench"
)

// Comparison sets a run beside an earlier one. Its JSON has the format version of a result.
type Comparison struct {
	FormatVersion int `json:"format_version"`
	// Figures has what both runs measured, by its name in a result's JSON.
	Figures     map[string]Change `json:"figures"`
	Differences []Difference      `json:"different_settings"`

	before, after bench.Result
	table         table
}

// Change is one figure of both runs.
type Change struct {
	Old float64 `json:"old"`
	New float64 `json:"new"`
	// Percent is nil if Old is zero.
	Percent *float64 `json:"change_percent"`
}

// Difference is a setting that the runs do not share.
type Difference struct {
	Setting string `json:"setting"`
	Old     string `json:"old"`
	New     string `json:"new"`
}

// Compare compares two runs.
func Compare(before, after bench.Result) Comparison {
	c := Comparison{
		FormatVersion: bench.FormatVersion, Figures: map[string]Change{}, Differences: differences(before, after),
		before: before, after: after, table: table{Head: row{Label: "Figure", Figures: []string{"Old", "New", "Change"}}},
	}
	if before.Sweep != nil && after.Sweep != nil {
		c.add("highest_rate_per_second", "Highest rate held", rate(before), rate(after), perSecond)
	}
	c.add("requests_per_second", "Successes", before.RequestsPerSecond, after.RequestsPerSecond, perSecond)
	c.add("failure_share", "Failures", failureShare(before), failureShare(after), percent)
	if before.Latency.Samples == 0 || after.Latency.Samples == 0 {
		return c
	}
	earlier := statistics(before.Latency)
	for i, s := range statistics(after.Latency) {
		c.add(strings.ReplaceAll(s.name, ".", "_")+"_ms", "Latency, "+s.name, float64(earlier[i].value), float64(s.value),
			func(ms float64) string { return latency(bench.Milliseconds(ms)) })
	}
	return c
}

func (c *Comparison) add(key, label string, before, after float64, write func(float64) string) {
	figure, text := Change{Old: before, New: after}, absent
	if before != 0 {
		figure.Percent = new(100 * change(before, after))
		text = fmt.Sprintf("%+.1f%%", *figure.Percent)
	}
	c.Figures[key] = figure
	c.table.add(label, "", write(before), write(after), text)
}

// String describes the comparison for a terminal.
func (c Comparison) String() string {
	origin := func(r bench.Result) string { return target(r) + ", " + started(r) }
	parts := []string{paragraph("Old: "+origin(c.before), "New: "+origin(c.after)), c.table.String()}
	if len(c.Differences) > 0 {
		lines := []string{"Warning: the settings differ, which may explain a change."}
		for _, d := range c.Differences {
			lines = append(lines, fmt.Sprintf("  %s: %s, then %s", d.Setting, d.Old, d.New))
		}
		parts = append(parts, paragraph(lines...))
	}
	for _, warning := range warnings(c.before) {
		parts = append(parts, paragraph("Warning, old run: "+warning))
	}
	for _, warning := range warnings(c.after) {
		parts = append(parts, paragraph("Warning, new run: "+warning))
	}
	return strings.Join(parts, "\n")
}

func started(r bench.Result) string { return r.Started.Format("2006-01-02 15:04:05 MST") }

func differences(before, after bench.Result) []Difference {
	found, earlier := []Difference{}, settings(before)
	for i, s := range settings(after) {
		if s.Value != earlier[i].Value {
			found = append(found, Difference{s.Name, earlier[i].Value, s.Value})
		}
	}
	return found
}

type setting struct{ Name, Value string }

// settings lists the same names for every result.
func settings(r bench.Result) []setting {
	const none = "none"
	s, sweep := r.Settings, none
	if r.Sweep != nil {
		s.Rate, sweep = 0, exact(float64(r.Sweep.P99))+" ms" // its rate was found, not set
	}
	amount := func(n float64, unit string) string {
		if n == 0 {
			return none
		}
		return exact(n) + unit
	}
	return []setting{
		{"URL", s.URL},
		{"targets", cmp.Or(requests(r), none)},
		{"method", cmp.Or(s.Method, none)},
		{"headers", cmp.Or(strings.Join(slices.Sorted(slices.Values(s.HeaderNames)), " "), none)},
		{"body", amount(float64(s.BodyBytes), " B")},
		{"connections", grouped(s.Connections)},
		{"threads", grouped(s.Loops)},
		{"pipeline", grouped(s.Pipeline)},
		{"HTTP/2", map[bool]string{false: "off", true: "on"}[s.HTTP2]},
		{"streams", amount(float64(s.Streams), "")},
		{"keep-alive", map[bool]string{false: "on", true: "off"}[s.NewConnections]},
		{"fixed rate", amount(s.Rate, "/s")},
		{"sweep's p99", sweep},
		{"duration", amount(s.DurationSeconds, " s")},
		{"request limit", amount(float64(s.Requests), "")},
		{"warm-up", amount(s.WarmupSeconds, " s")},
		{"timeout", amount(s.TimeoutSeconds, " s")},
	}
}
