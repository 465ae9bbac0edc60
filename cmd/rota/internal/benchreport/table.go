package benchreport

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// table is a part of a report, for a terminal or a page.
type table struct {
	Head row
	Rows []row
}

type row struct {
	Label   string
	Figures []string // as many as the head has
	Remark  string
}

func (t *table) add(label, remark string, figures ...string) {
	t.Rows = append(t.Rows, row{label, figures, remark})
}

// String aligns labels to the left and figures to the right, which tabwriter cannot mix.
func (t table) String() string {
	rows := []row{t.Head}
	for _, r := range t.Rows {
		rows = append(rows, row{"  " + r.Label, r.Figures, r.Remark})
	}
	labels, figures := 0, make([]int, len(t.Head.Figures))
	for _, r := range rows {
		labels = max(labels, utf8.RuneCountInString(r.Label))
		for i, text := range r.Figures {
			figures[i] = max(figures[i], utf8.RuneCountInString(text))
		}
	}
	var lines []string
	for _, r := range rows {
		line := fmt.Sprintf("%-*s", labels, r.Label)
		for i, text := range r.Figures {
			line += fmt.Sprintf("  %*s", figures[i], text)
		}
		lines = append(lines, strings.TrimRight(line+"  "+r.Remark, " "))
	}
	return paragraph(lines...)
}

// paragraph is the one way out to a terminal. Reports join paragraphs with an empty line.
func paragraph(lines ...string) string {
	var out strings.Builder
	for _, line := range lines {
		out.WriteString(Printable(line) + "\n")
	}
	return out.String()
}
