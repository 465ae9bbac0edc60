package benchreport

import (
	"fmt"
	"strings"

	"github.com/rota/rota/bench"
)

// targets has a row for each request of a run with several. The request comes last, as a long URL would push the figures aside.
func targets(r bench.Result) table {
	t := table{Head: row{Label: "Target", Figures: []string{"Count", "Successes", "Failed", "p50", "p99", "max"}}}
	for i, one := range r.Targets {
		outcomes := map[string]int64{}
		for status, n := range one.Statuses {
			outcomes[fmt.Sprint(status)] = n
		}
		for cause, n := range one.Errors {
			outcomes[string(cause)] = n
		}
		if one.Counts.Timeouts > 0 {
			outcomes["time-out"] = one.Counts.Timeouts
		}
		l, total := one.Latency, one.Counts.Total()
		t.add(fmt.Sprint(i+1), strings.TrimSpace(request(r, one)+" "+breakdown(outcomes)),
			grouped(total), perSecond(one.RequestsPerSecond), percent(ratio(one.Counts.Failures(), total)),
			measured(l.P50, l.Samples), measured(l.P99, l.Samples), measured(l.Max, l.Samples))
	}
	return t
}

// request leaves out the scheme and the host, which all targets share.
func request(r bench.Result, one bench.TargetResult) string {
	if path, found := strings.CutPrefix(one.URL, r.Settings.URL+"/"); found {
		return one.Method + " /" + path
	}
	return one.Method + " " + one.URL
}

// requests lists a run's targets, so that runs with different ones are not taken for the same.
func requests(r bench.Result) string {
	var all []string
	for _, one := range r.Targets {
		text := request(r, one)
		if len(one.HeaderNames) > 0 {
			text += " with " + strings.Join(one.HeaderNames, " ")
		}
		if one.BodyBytes > 0 {
			text += fmt.Sprintf(" (%d B)", one.BodyBytes)
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}
