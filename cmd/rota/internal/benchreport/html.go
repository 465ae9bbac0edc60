package benchreport

import (
	"bytes"
	_ "embed" // for the page
	"html/template"
	"sync"

	"github.com/rota/rota/bench"
)

//go:embed page.html
var pageSource string

var page = sync.OnceValue(func() *template.Template { return template.Must(template.New("page").Parse(pageSource)) })

// HTML describes a result, and the thresholds that it missed, in a page that loads nothing and runs no script.
func HTML(r bench.Result, missed Missed) ([]byte, error) {
	content := struct {
		summary
		Started   string
		Missed    Missed
		SweepPlot plot
		Plots     []plot
		Settings  []setting
	}{summary: summarize(r), Started: started(r), Missed: missed, Plots: charts(r), Settings: settings(r)}
	if r.Sweep != nil {
		content.SweepPlot = sweepChart(r.Sweep)
	}
	var out bytes.Buffer
	err := page().Execute(&out, content)
	return out.Bytes(), err
}
