package benchreport

import (
	"math"

	"github.com/rota/rota/bench"
)

// charts returns those of a single run for which r has data.
func charts(r bench.Result) (plots []plot) {
	if len(r.Timeline) > 0 {
		plots = append(plots, throughputChart(r))
		if r.Counts.Successes > 0 {
			plots = append(plots, latencyChart(r))
		}
	}
	if r.Latency.Samples > 0 {
		plots = append(plots, percentileChart(r))
	}
	return plots
}

func timeAxis(r bench.Result) axis {
	return linearAxis(r.Timeline[len(r.Timeline)-1].EndSeconds, seconds)
}

// latencyAxis is logarithmic if the highest values would otherwise flatten the rest.
func latencyAxis(all []series) axis {
	const flattening = 30
	label := func(ms float64) string { return latency(bench.Milliseconds(ms)) }
	lowest, highest := heights(all)
	if highest > flattening*lowest {
		return logAxis(lowest, highest, label)
	}
	return linearAxis(highest, label)
}

func throughputChart(r bench.Result) plot {
	outcome := func(name, class string, count func(bench.Counts) int64) series {
		s, begin := series{name: name, class: class}, 0.0
		if count(r.Counts) == 0 && r.Counts.Total() > 0 {
			return s
		}
		for _, in := range r.Timeline {
			s.points = append(s.points, point{x: in.EndSeconds, y: ratio(float64(count(in.Counts)), in.EndSeconds-begin)})
			begin = in.EndSeconds
		}
		return s
	}
	all := []series{
		outcome("successes", "green", func(c bench.Counts) int64 { return c.Successes }),
		outcome("refusals", "orange", func(c bench.Counts) int64 { return c.Refusals }),
		outcome("other statuses", "blue", func(c bench.Counts) int64 { return c.OtherStatuses }),
		outcome("time-outs", "purple", func(c bench.Counts) int64 { return c.Timeouts }),
		outcome("connection errors", "red", func(c bench.Counts) int64 { return c.ConnectionErrors }),
	}
	x := timeAxis(r)
	if r.Settings.Rate > 0 {
		all = append(all, level("fixed rate", x, r.Settings.Rate))
	}
	_, highest := heights(all)
	return newPlot("throughput", "Requests per second", x, linearAxis(highest, figure), all)
}

func level(name string, x axis, y float64) series {
	return series{name: name, class: "level", points: []point{{x: x.ticks[0], y: y}, {x: x.ticks[len(x.ticks)-1], y: y}}}
}

func latencyChart(r bench.Result) plot {
	all := []series{{name: "max", class: "red"}, {name: "p99", class: "orange"}, {name: "p50", class: "blue"}}
	for _, in := range r.Timeline {
		for i, value := range []bench.Milliseconds{in.Max, in.P99, in.P50} {
			p := point{x: in.EndSeconds, y: float64(value)}
			if in.Counts.Successes == 0 {
				p.y = math.NaN()
			}
			all[i].points = append(all[i].points, p)
		}
	}
	return newPlot("latency", "Latency over time", timeAxis(r), latencyAxis(all), all)
}

func percentileChart(r bench.Result) plot {
	all := []series{{name: "latency", class: "blue"}}
	for _, p := range r.Curve {
		all[0].points = append(all[0].points, point{x: p.Percent, y: float64(p.Latency)})
	}
	return newPlot("percentiles", "Latency by percentile", percentileAxis(r.Latency.Samples), latencyAxis(all), all)
}

func sweepChart(sweep *bench.SweepResult) plot {
	held, missed := series{name: "held", class: "green", scatter: true}, series{name: "did not hold", class: "red hollow", scatter: true}
	fastest := 0.0
	for _, step := range sweep.Steps {
		fastest = max(fastest, step.Rate)
		p := point{x: step.Rate, y: float64(step.Result.Latency.P99)}
		switch {
		case step.Held:
			held.points = append(held.points, p)
		case step.Result.Latency.Samples > 0:
			missed.points = append(missed.points, p)
		}
	}
	x := linearAxis(fastest, perSecond)
	all := []series{held, missed, level("limit", x, float64(sweep.P99))}
	return newPlot("sweep", "p99 at each rate", x, latencyAxis(all), all)
}
