package vet

import (
	"bytes"
	"go/ast"
	"go/token"
	"strings"

	"golang.org/x/tools/go/analysis"
)

const ignoreDirective = "//rota:ignore"

type line struct {
	file   string
	number int
}

// ignores holds the lines whose findings the author has accepted.
type ignores struct {
	fset        *token.FileSet
	lines       map[line]bool
	unexplained []token.Pos // directives that give no reason, and so have no effect
}

// read notes the directives of a file. One that follows code covers that line, and one that stands alone covers the next.
func (ig *ignores) read(pass *analysis.Pass, file *ast.File) error {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			if words[0] != ignoreDirective {
				continue
			}
			if len(words) == 1 {
				ig.unexplained = append(ig.unexplained, comment.Pos())
				continue
			}
			raw := ig.fset.PositionFor(comment.Pos(), false)
			source, err := pass.ReadFile(raw.Filename)
			if err != nil {
				return err
			}
			covered := ig.lineOf(comment.Pos())
			if len(bytes.TrimSpace(source[raw.Offset-raw.Column+1:raw.Offset])) == 0 {
				covered = ig.lineOf(group.End())
				covered.number++
			}
			ig.lines[covered] = true
		}
	}
	return nil
}

func (ig *ignores) lineOf(pos token.Pos) line {
	at := ig.fset.Position(pos)
	return line{at.Filename, at.Line}
}

func (ig *ignores) covers(pos token.Pos) bool { return len(ig.lines) > 0 && ig.lines[ig.lineOf(pos)] }
