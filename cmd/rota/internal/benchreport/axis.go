package benchreport

import "math"

// maxSteps is about as many labels as fit along an axis.
const maxSteps = 5

// axis spans its ticks, of which it has at least two.
type axis struct {
	ticks []float64
	// scale gives equal distances to equal steps.
	scale func(float64) float64
	label func(float64) string
}

// place is where a value lies along a, from 0 to 1.
func (a axis) place(value float64) float64 {
	low, high := a.scale(a.ticks[0]), a.scale(a.ticks[len(a.ticks)-1])
	return min(max((a.scale(value)-low)/(high-low), 0), 1)
}

// linearAxis runs from zero to a round number at or just above highest.
func linearAxis(highest float64, label func(float64) string) axis {
	if highest <= 0 {
		highest = 1
	}
	decade := math.Pow(10, math.Floor(math.Log10(highest/maxSteps)))
	step := 10 * decade
	for _, multiple := range []float64{5, 2, 1} {
		if highest <= (maxSteps+1)*multiple*decade {
			step = multiple * decade
		}
	}
	a := axis{scale: func(v float64) float64 { return v }, label: label}
	// A run ends a moment after its time, which does not deserve another tick.
	for i := range int(math.Ceil(highest/step-0.01)) + 1 {
		a.ticks = append(a.ticks, float64(i)*step)
	}
	return a
}

// logAxis runs between the powers of ten around two positive values.
func logAxis(lowest, highest float64, label func(float64) string) axis {
	first := int(math.Floor(math.Log10(lowest)))
	a := axis{scale: math.Log10, label: label}
	for power := first; power <= max(int(math.Ceil(math.Log10(highest))), first+1); power++ {
		a.ticks = append(a.ticks, math.Pow10(power))
	}
	return a
}

// percentileAxis gives each further nine the same room, for as many as the samples can tell apart.
// What lies beyond, as the maximum does, is placed at its end.
func percentileAxis(samples int64) axis {
	a := axis{
		ticks: []float64{0, 90},
		scale: func(p float64) float64 { return -math.Log10(100 - p) },
		label: func(p float64) string { return exact(math.Round(p*1e6)/1e6) + "%" },
	}
	for nines := 2; nines <= maxSteps+1 && math.Pow10(nines-1) < float64(samples); nines++ {
		a.ticks = append(a.ticks, 100-100/math.Pow10(nines))
	}
	return a
}
