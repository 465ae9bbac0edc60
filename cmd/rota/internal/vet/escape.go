package vet

import (
	"cmp"
	"go/token"
	"go/types"
	"maps"

	"golang.org/x/tools/go/analysis"
)

var escapeAnalyzer = &analysis.Analyzer{
	Name:      "loopescape",
	Doc:       "report requests, responses, tasks and borrowed bytes that outlive their handler",
	Run:       checkEscapes,
	Requires:  []*analysis.Analyzer{programAnalyzer},
	FactTypes: []analysis.Fact{new(keepsFact)},
}

// keepsFact says what a function does with the values that it is given. Parameters count from the receiver.
type keepsFact struct {
	Escapes  map[int]escape
	Stores   map[int]stored
	Returns  loan
	Reported bool // in the function's own package, which is the user's
}

func (*keepsFact) AFact() {}

// escape is a way out of a handler.
type escape struct {
	Into     string
	Chain    []string // the calls that lead there
	Joinable bool     // it is harmless if the handler waits for the goroutine or callback
}

// stored says that a parameter is put inside another one.
type stored struct {
	In   int
	What string // set if it is not the parameter itself, but something that it lent
}

// loan says which short-lived values an expression may refer to.
type loan struct {
	Params uint64 // a bit for each parameter of the function
	What   string // set if it is known to end with the handler
}

const borrowedBytes = "borrowed bytes"

func (l loan) with(other loan) loan { return loan{l.Params | other.Params, cmp.Or(l.What, other.What)} }

type escapeCheck struct {
	*program
	pass      *analysis.Pass
	summaries map[*function]*keepsFact
	reported  map[token.Pos]bool // nil until the summaries are complete
}

func checkEscapes(pass *analysis.Pass) (any, error) {
	c := &escapeCheck{program: pass.ResultOf[programAnalyzer].(*program), pass: pass, summaries: map[*function]*keepsFact{}}
	for _, f := range c.functions {
		c.summaries[f] = &keepsFact{Escapes: map[int]escape{}, Stores: map[int]stored{}, Reported: f.handler && !isLibrary(pass)}
	}
	untilStable(c.functions, func(f *function) bool {
		s := c.summaries[f]
		kept, returns := len(s.Escapes)+len(s.Stores), s.Returns
		c.follow(f)
		return len(s.Escapes)+len(s.Stores) > kept || s.Returns != returns
	})
	c.reported = map[token.Pos]bool{}
	for _, f := range c.functions {
		c.follow(f)
		if s := c.summaries[f]; f.obj != nil && f.obj.Exported() && (len(s.Escapes)+len(s.Stores) > 0 || s.Returns != loan{}) {
			pass.ExportObjectFact(f.obj, s)
		}
	}
	for _, e := range c.allEdges() {
		if e.mode == scheduled && e.local == nil && e.obj != nil {
			c.checkImportedHandler(e)
		}
	}
	return nil, nil
}

// checkImportedHandler reports on a function of another package, which is only here seen to be a handler.
func (c *escapeCheck) checkImportedHandler(e edge) {
	summary, sig := c.summary(e.target), e.obj.Signature()
	if summary.Reported {
		return
	}
	ways := map[int]escape{}
	for i := range summary.Stores {
		ways[i] = escape{Into: "longer-lived state"}
	}
	maps.Copy(ways, summary.Escapes)
	for i := range sig.Params().Len() {
		what := loanOfParameter(sig.Params().At(i).Type(), e.lends(sig))
		if sig.Recv() != nil {
			i++
		}
		if way, ok := ways[i]; ok && what != "" {
			way.Chain = via(e.target, way.Chain)
			c.report(e.expr.Pos(), what, way)
		}
	}
}

// loanOfParameter names what a handler's parameter is, if it ends with the handler.
func loanOfParameter(t types.Type, lent bool) string {
	if lent && (isBytes(t) || isType(t, messageType)) {
		return borrowedBytes
	}
	return handleTypes[typeName(t)]
}

func (c *escapeCheck) summary(t target) (fact keepsFact) {
	if t.local != nil {
		return *c.summaries[t.local]
	}
	if t.obj != nil {
		c.pass.ImportObjectFact(t.obj, &fact)
	}
	return fact
}

func (c *escapeCheck) report(pos token.Pos, what string, way escape) {
	if c.reported == nil || c.reported[pos] || c.ignores.covers(pos) {
		return
	}
	c.reported[pos] = true
	if len(way.Chain) > 0 {
		way.Into += " through " + joinChain(way.Chain)
	}
	if what == borrowedBytes {
		c.pass.Reportf(pos, "borrowed bytes escape into %s, and Rota will reuse them: copy them first, with bytes.Clone or string", way.Into)
		return
	}
	fix := "copy out the values that are needed, and pass those"
	switch {
	case what == handleTypes[taskType]:
		fix = "start a task for that work, with scheduler.Go or Worker.Go"
	case way.Joinable:
		fix += ", or do the work in Task.Offload"
	}
	c.pass.Reportf(pos, "%s escapes into %s, but ends when its handler returns: %s", what, way.Into, fix)
}
