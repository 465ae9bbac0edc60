package main

import (
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/cmd/rota/internal/benchreport"
)

// progressLine is the last line of a terminal, drawn over and over. It uses no escape sequence, which not every terminal knows.
type progressLine struct{ terminal *os.File }

func openProgressLine() (progressLine, bool) {
	return progressLine{os.Stderr}, term.IsTerminal(int(os.Stderr.Fd()))
}

// width leaves the last column free, since a line that wraps cannot be drawn over.
func (l progressLine) width() int {
	columns, _, err := term.GetSize(int(l.terminal.Fd()))
	if err != nil || columns == 0 {
		columns = 80
	}
	return columns - 1
}

// draw leaves the cursor at the start, where the ^C that a terminal echoes cannot make the line wrap.
func (l progressLine) draw(text string) { fmt.Fprintf(l.terminal, "\r%-*s\r", l.width(), text) }

func (l progressLine) show(p bench.Progress) { l.draw(benchreport.Progress(p, l.width())) }

func (l progressLine) erase() { l.draw("") }

func (l progressLine) logStep(step bench.Step) {
	l.erase()
	fmt.Fprint(l.terminal, benchreport.Step(step))
}
