package benchreport

import (
	"slices"

	"github.com/rota/rota/bench"
)

func warnings(r bench.Result) (lines []string) {
	if r.Interrupted {
		lines = append(lines, "The run was interrupted.")
	}
	for _, w := range r.Warnings {
		lines = append(lines, w.Message)
	}
	// The generator's trouble at the rate that failed may be all that a sweep has found.
	ceiling := lowestFailure(r.Sweep)
	for _, w := range ceiling.Result.Warnings {
		told := slices.ContainsFunc(r.Warnings, func(other bench.Warning) bool { return other.Kind == w.Kind })
		if !told && slices.Contains(generatorLimits, w.Kind) {
			lines = append(lines, "At "+perSecond(ceiling.Rate)+", which did not hold: "+w.Message)
		}
	}
	return lines
}

// generatorLimits leaves out too few connections, of which any overloaded server gives the signs.
var generatorLimits = []bench.WarningKind{bench.WarnSaturated, bench.WarnBehindSchedule, bench.WarnNoDescriptors, bench.WarnNoPorts}

// lowestFailure is the zero step if there is none.
func lowestFailure(sweep *bench.SweepResult) (lowest bench.Step) {
	if sweep == nil {
		return lowest
	}
	for _, step := range sweep.Steps {
		if !step.Held && (lowest.Rate == 0 || step.Rate < lowest.Rate) {
			lowest = step
		}
	}
	return lowest
}
