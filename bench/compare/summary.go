//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
)

// outcome is all that came of one row.
type outcome struct {
	row     row
	results []result
	skipped []server
	err     error
}

// summary lists everything that went against Rota, or that was not measured.
func summary(outcomes []outcome) string {
	var missed, lost [][]string
	var unmeasured []string
	skippedIn := map[string][]row{}
	for _, o := range outcomes {
		missed, lost = append(missed, o.misses()...), append(lost, o.losses()...)
		for _, s := range o.skipped {
			skippedIn[s.needs] = append(skippedIn[s.needs], o.row)
		}
		if o.err != nil {
			cause, _, _ := strings.Cut(o.err.Error(), "\n")
			unmeasured = append(unmeasured, "- FAILED: "+cause+"\n")
		}
	}
	for program, rows := range skippedIn {
		unmeasured = append(unmeasured, fmt.Sprintf("- Skipped, as it is not in PATH: %s, in %s.\n", program, joinNames(rows)))
	}
	slices.Sort(unmeasured)
	text := "## Summary\n\n" +
		section("Targets missed", []string{"row", "against", "target", "measured"}, missed) + "\n" +
		section("Where Rota loses", []string{"row", "figure", "peer", "rota's", "the peer's", "rounds lost"}, lost)
	if unmeasured != nil {
		text += "\n### Not measured\n\n" + strings.Join(unmeasured, "")
	}
	return text
}

func section(title string, header []string, lines [][]string) string {
	if lines == nil {
		return "### " + title + "\n\nNone among the figures above.\n"
	}
	return "### " + title + "\n\n" + table(slices.Concat([][]string{header}, lines))
}

func (o outcome) misses() (lines [][]string) {
	for _, t := range o.row.targets {
		if values := t.values(o.results); values != nil && !t.metBy(t.metric.summary(values)) {
			measured := t.metric.format(t.metric.summary(values))
			if t.peer != "" {
				measured = spreadText(values)
			}
			if o.row.heldBack(roundsFor(rota, o.results)) {
				measured += ", with the generator as Rota's limit"
			}
			lines = append(lines, []string{o.row.name, t.peer, t.String(), measured})
		}
	}
	return lines
}

// losses finds the figures in which a peer beat Rota in most rounds.
func (o outcome) losses() (lines [][]string) {
	own := roundsFor(rota, o.results)
	for _, m := range o.row.metrics {
		for _, peer := range o.results {
			if own == nil || strings.HasPrefix(peer.server, rota) {
				continue
			}
			var lost int
			for i := range own {
				if (peer.rounds[i][m]-own[i][m])*float64(m.better) > 0 {
					lost++
				}
			}
			ours, theirs := o.row.figure(m, own), o.row.figure(m, peer.rounds)
			if 2*lost > len(own) && ours != theirs {
				lines = append(lines, []string{o.row.name, m.name, peer.server, ours, theirs, fmt.Sprint(lost, " of ", len(own))})
			}
		}
	}
	return lines
}
