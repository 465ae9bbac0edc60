//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The plot's layout, in pixels.
const (
	panelColumns = 2
	panelWidth   = 440
	margin       = 20
	nameWidth    = 100
	barWidth     = 245 // Of a panel's highest round.
	lineHeight   = 19
	barHeight    = 12
	headingSpace = 2 * lineHeight
)

// The plot paints its own background, as a page's theme need not be the one that the media query sees.
const plotStyle = `svg{font:12px system-ui,sans-serif;--page:#fff;--ink:#1f2328;--dim:#59636e;--rota:#0969da;--variant:#80b6f4;--peer:#afb8c1}
@media (prefers-color-scheme:dark){svg{--page:#0d1117;--ink:#f0f6fc;--dim:#9198a1;--rota:#4493f8;--variant:#28558f;--peer:#555e69}}
text{fill:var(--ink)}line{stroke:var(--ink)}.page{fill:var(--page)}.dim{fill:var(--dim);font-size:11px}.heading{font-weight:600;font-size:13px}
.rota{fill:var(--rota)}.variant{fill:var(--variant)}.peer{fill:var(--peer)}`

// plot draws an SVG with a panel of bars for the first figure of each plotted row.
func plot(outcomes []outcome, host machine) string {
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return !o.row.plotted || len(o.results) == 0 })
	var body strings.Builder
	top := margin
	for band := range slices.Chunk(outcomes, panelColumns) {
		var bars int
		for i, o := range band {
			fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n%s</g>\n", margin+i*panelWidth, top, panel(o))
			bars = max(bars, len(o.results))
		}
		top += headingSpace + (bars+1)*lineHeight
	}
	fmt.Fprintf(&body, `<text class="dim" x="%d" y="%d">Bars are medians, and lines run from the lowest round to the highest. %s</text>`+"\n",
		margin, top, html.EscapeString(limitedMark+" The load generator was the limit in most rounds."))
	fmt.Fprintf(&body, `<text class="dim" x="%d" y="%d">%s</text>`+"\n", margin, top+lineHeight, html.EscapeString(host.String()))
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Rota and its peers, row by row</title>
<style>%s</style>
<rect class="page" width="100%%" height="100%%" rx="6"/>
%s</svg>
`, 2*margin+panelColumns*panelWidth, top+lineHeight+margin, plotStyle, &body)
}

func panel(o outcome) string {
	m := o.row.metrics[0]
	var highest float64
	for _, res := range o.results {
		highest = max(highest, slices.Max(res.rounds.values(m)))
	}
	x := func(value float64) float64 {
		if value <= 0 {
			return nameWidth
		}
		return nameWidth + barWidth*value/highest
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<text class="heading" y="12">%s <tspan class="dim" font-weight="400">%s: %s is better</tspan></text><text class="dim" y="28">%s</text>`+"\n",
		html.EscapeString(o.row.name), html.EscapeString(m.name), map[direction]string{lower: "lower", higher: "higher"}[m.better], html.EscapeString(o.row.title))
	for i, res := range o.results {
		values, y := res.rounds.values(m), headingSpace+i*lineHeight
		middle, baseline := y+barHeight/2, y+barHeight-2
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, nameWidth-6, baseline, html.EscapeString(res.server))
		fmt.Fprintf(&svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d"/>`, barClass(res.server), nameWidth, y, x(m.summary(values))-nameWidth, barHeight)
		fmt.Fprintf(&svg, `<line x1="%.1f" x2="%.1f" y1="%d" y2="%[3]d"/>`, x(slices.Min(values)), x(slices.Max(values)), middle)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x(slices.Max(values))+6, baseline, html.EscapeString(o.row.figure(m, res.rounds)))
	}
	return svg.String()
}

func barClass(server string) string {
	switch {
	case server == rota:
		return "rota"
	case strings.HasPrefix(server, rota):
		return "variant"
	}
	return "peer"
}
