//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// report renders a row as a heading, a table with a line per server, and caveats.
func report(r row, results []result) string {
	heading := fmt.Sprintf("### %s: %s\n\n", r.name, r.title)
	if len(results) == 0 {
		return heading + "No server has a result.\n"
	}
	heading += fmt.Sprintf("Rounds: %d.\n\n", len(results[0].rounds))
	own := roundsFor(rota, results)
	unmeasured := func(m metric) bool { _, ok := results[0].rounds[0][m]; return !ok }
	r.metrics, r.ratios = slices.DeleteFunc(slices.Clone(r.metrics), unmeasured), slices.DeleteFunc(slices.Clone(r.ratios), unmeasured)
	lines := [][]string{header(r, own != nil)}
	for _, res := range results {
		line := []string{res.server}
		for _, m := range r.metrics {
			line = append(line, r.figure(m, res.rounds))
		}
		if own != nil {
			line = append(line, ratioCells(r, own, res)...)
			line = append(line, targetCell(r, results, res.server))
		}
		lines = append(lines, line)
	}
	return heading + table(lines) + withoutUringNote(r, results) + caveats(r, results)
}

// figure marks the row's first one if the generator held it back.
func (r row) figure(m metric, taken rounds) string {
	text := m.format(m.summary(taken.values(m)))
	if m == r.metrics[0] && r.heldBack(taken) {
		text += limitedMark
	}
	return text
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
		cells[i] = spreadText(own.ratios(res.rounds, m))
	}
	return cells
}

// targetCell puts a relative target on its peer's line and an absolute one on Rota's.
func targetCell(r row, results []result, server string) string {
	var verdicts []string
	for _, t := range r.targets {
		if cmp.Or(t.peer, rota) != server {
			continue
		}
		verdict := "MISSED"
		if t.metBy(t.metric.summary(t.values(results))) {
			verdict = "met"
		}
		verdicts = append(verdicts, t.String()+": "+verdict)
	}
	return strings.Join(verdicts, "; ")
}

// withoutUringNote gives the ratios that hold where io_uring is forbidden, as in most containers.
func withoutUringNote(r row, results []result) string {
	own := roundsFor(rotaNoUring, results)
	var ratios []string
	for _, res := range results {
		if own != nil && !strings.HasPrefix(res.server, rota) {
			ratios = append(ratios, res.server+" "+spreadText(own.ratios(res.rounds, r.metrics[0])))
		}
	}
	if ratios == nil {
		return ""
	}
	return fmt.Sprintf("\n%s ÷ peer, %s: %s.\n", rotaNoUring, r.metrics[0].name, strings.Join(ratios, ", "))
}

func caveats(r row, results []result) string {
	if !r.saturates {
		return ""
	}
	var list string
	for _, res := range results {
		if caveat := bottleneck(res.rounds); caveat != "" {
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
	for _, s := range r.skipped(servers) {
		list += fmt.Sprintf("\n- %s: skipped, as %s is not in PATH.\n", s, s.needs)
	}
	return list
}

func spreadText(ratios []float64) string {
	if len(ratios) == 1 {
		return ratioText(ratios[0]) + "×"
	}
	return fmt.Sprintf("%s× (%s..%s)", ratioText(median(ratios)), ratioText(slices.Min(ratios)), ratioText(slices.Max(ratios)))
}

// ratioText keeps two digits of a small ratio.
func ratioText(ratio float64) string {
	if ratio < 0.1 {
		return fmt.Sprintf("%.2g", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}
