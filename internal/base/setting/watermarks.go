package setting

import "fmt"

// Watermarks fills in and checks the fields of a backpressure.Watermarks.
func Watermarks(p *Problems, high, low, most *int) {
	Default(p, "Watermarks.High", high, 64<<10)
	Default(p, "Watermarks.Low", low, *high/4)
	Default(p, "Watermarks.Max", most, max(16<<20, 2**high))
	if *low >= *high {
		p.Add(Blame(fmt.Errorf("Watermarks.Low is %d: it must be below High, %d", *low, *high), "Watermarks.Low", "Watermarks.High"))
	}
	if *most < *high {
		p.Add(Blame(fmt.Errorf("Watermarks.Max is %d: it must be at least High, %d", *most, *high), "Watermarks.Max", "Watermarks.High"))
	}
}
