package benchreport

import (
	"fmt"
	"strings"

	"github.com/rota/rota/bench"
)

const barWidth = 10

// Progress describes a run that is under way, in one line of at most width characters, with what matters most first.
func Progress(p bench.Progress, width int) string {
	filled := int(barWidth * min(max(p.Done, 0), 1))
	parts := []string{fmt.Sprintf("[%-*s] %.1f s", barWidth, strings.Repeat("=", filled), p.Elapsed.Seconds())}
	if p.WarmingUp {
		parts = append(parts, "warming up")
	}
	rate := perSecond(p.Last.RequestsPerSecond)
	if p.Rate > 0 {
		rate += " of " + perSecond(p.Rate)
	}
	parts = append(parts, rate, "p99 "+measured(p.Last.P99, p.Last.Counts.Successes),
		grouped(p.Counts.Failures())+" failed", grouped(p.Counts.Successes)+" ok")
	return fmt.Sprintf("%.*s", max(width, 0), strings.Join(parts, "  "))
}

// Step describes a step of a sweep that has just ended, in one line.
func Step(step bench.Step) string {
	if step.Held {
		return paragraph(perSecond(step.Rate) + " held, with a p99 of " + latency(step.Result.Latency.P99))
	}
	return paragraph(perSecond(step.Rate) + " did not hold: " + step.Reason)
}
