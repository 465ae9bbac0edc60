package benchreport

import (
	"fmt"
	"math"
	"strings"
)

// The part of a plot's SVG in which the data lie. The page sets the size of the whole.
const (
	plotLeft, plotRight = 62.0, 452.0
	plotTop, plotBottom = 10.0, 220.0
	// maxDots is the most points of a series that are marked, each with its tooltip.
	maxDots = 60
)

// plot is a chart, laid out for the page's template.
type plot struct {
	ID, Title     string
	Across, Up    []tick
	Series        []drawing
	Left, Right   float64
	Top, Baseline float64
}

type tick struct {
	At    float64
	Label string
}

// series is a line through points, or for a scatter the points alone. Its class gives it a colour.
type series struct {
	name, class string
	points      []point
	scatter     bool
}

// point is a gap in its line if y is NaN.
type point struct{ x, y float64 }

type drawing struct {
	Name, Class, Path string
	Dots              []dot
}

type dot struct {
	X, Y float64
	Tip  string
}

// heights returns the least value above zero, which is infinite if there is none, and the greatest.
func heights(all []series) (lowest, highest float64) {
	lowest = math.Inf(1)
	for _, s := range all {
		for _, p := range s.points {
			if p.y > 0 {
				lowest, highest = min(lowest, p.y), max(highest, p.y)
			}
		}
	}
	return lowest, highest
}

func newPlot(id, title string, x, y axis, all []series) plot {
	p := plot{ID: id, Title: title, Left: plotLeft, Right: plotRight, Top: plotTop, Baseline: plotBottom}
	for _, value := range x.ticks {
		p.Across = append(p.Across, tick{between(plotLeft, plotRight, x.place(value)), x.label(value)})
	}
	for _, value := range y.ticks {
		p.Up = append(p.Up, tick{between(plotBottom, plotTop, y.place(value)), y.label(value)})
	}
	for _, s := range all {
		if len(s.points) > 0 {
			p.Series = append(p.Series, s.draw(x, y))
		}
	}
	return p
}

func between(from, to, share float64) float64 { return math.Round(10*(from+share*(to-from))) / 10 }

func (s series) draw(x, y axis) drawing {
	d := drawing{Name: s.name, Class: s.class}
	var path strings.Builder
	joined := false
	for _, p := range s.points {
		if math.IsNaN(p.y) {
			joined = false
			continue
		}
		at := dot{X: between(plotLeft, plotRight, x.place(p.x)), Y: between(plotBottom, plotTop, y.place(p.y))}
		if !joined {
			fmt.Fprintf(&path, "M%g %g", at.X, at.Y) // and a line to itself, so that a lone point shows
		}
		fmt.Fprintf(&path, "L%g %g", at.X, at.Y)
		joined = true
		if s.scatter || len(s.points) <= maxDots {
			at.Tip = fmt.Sprintf("%s at %s: %s", s.name, x.label(p.x), y.label(p.y))
			d.Dots = append(d.Dots, at)
		}
	}
	if s.scatter {
		d.Class += " scatter"
	} else {
		d.Path = path.String()
	}
	return d
}
