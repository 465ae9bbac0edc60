//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

// report renders a row as a heading, a table with a line per server, and caveats.
func report(r row, results []result) string {
	heading := fmt.Sprintf("### %s: %s\n\n", r.name, r.title)
	if len(results) == 0 {
		return heading + "None of the chosen servers takes part.\n"
	}
	var own rounds // Rota's; nil if it did not run.
	for _, res := range results {
		if res.server == rota {
			own = res.rounds
		}
	}
	lines := [][]string{header(r, own != nil)}
	for _, res := range results {
		line := []string{res.server}
		for _, m := range r.metrics {
			line = append(line, m.format(m.summary(res.rounds.values(m))))
		}
		if own != nil {
			line = append(line, ratioCells(r, own, res)...)
			line = append(line, targetCell(r, own, res))
		}
		lines = append(lines, line)
	}
	return heading + table(lines) + caveats(r, results)
}

func header(r row, withRota bool) []string {
	cells := []string{"server"}
	for _, m := range r.metrics {
		if m.worst {
			m.name += " (max)"
		}
		cells = append(cells, m.name)
	}
	if !withRota {
		return cells
	}
	for _, m := range r.ratios {
		cells = append(cells, "rota ÷ peer: "+m.name)
	}
	return append(cells, "rota's target")
}

func ratioCells(r row, own rounds, res result) []string {
	cells := make([]string, len(r.ratios))
	if res.server == rota {
		return cells
	}
	for i, m := range r.ratios {
		ratios := own.ratios(res.rounds, m)
		cells[i] = fmt.Sprintf("%s× (%s..%s)", ratioText(median(ratios)), ratioText(slices.Min(ratios)), ratioText(slices.Max(ratios)))
	}
	return cells
}

// targetCell puts a relative target on its peer's line and an absolute one on Rota's.
func targetCell(r row, own rounds, res result) string {
	var verdicts []string
	for _, t := range r.targets {
		var values []float64
		switch {
		case t.peer == res.server:
			values = own.ratios(res.rounds, t.metric)
		case t.peer == "" && res.server == rota:
			values = own.values(t.metric)
		default:
			continue
		}
		verdict := "MISSED"
		if t.metBy(t.metric.summary(values)) {
			verdict = "met"
		}
		verdicts = append(verdicts, t.String()+": "+verdict)
	}
	return strings.Join(verdicts, "; ")
}

func caveats(r row, results []result) string {
	if r.caveat == nil {
		return ""
	}
	var list string
	for _, res := range results {
		if caveat := r.caveat(res.rounds); caveat != "" {
			list += "- " + res.server + ": " + caveat + "\n"
		}
	}
	if list == "" {
		return ""
	}
	return "\n" + list
}

// absences names the servers that should have been in the row, and why they were not.
func absences(r row, servers []server) (list string) {
	for _, s := range r.contestants(servers) {
		if reason := s.absence(); reason != "" {
			list += "\n- " + s.name + ": " + reason + ", so no target against it is judged.\n"
		}
	}
	return list
}

// ratioText keeps two digits of a small ratio.
func ratioText(ratio float64) string {
	if ratio < 0.1 {
		return fmt.Sprintf("%.2g", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}
