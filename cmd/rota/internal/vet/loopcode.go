package vet

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// mode is how a function gets run.
type mode uint8

const (
	unknown   mode = iota
	offloaded      // off the loop, while the caller awaits
	goroutine      // off the loop, and the caller goes on
	scheduled      // on a loop, later
	inline         // by the caller, before it goes on
)

func (m mode) offLoop() bool { return m == offloaded || m == goroutine }

// runsFact says how a function runs each of its parameters. Every exported function whose body was read has one.
type runsFact struct{ Modes []mode }

func (*runsFact) AFact() {}

// edge is a place where a function is called, or is handed to something that will call it.
type edge struct {
	target
	expr ast.Expr // names the function
	mode mode
	call *call // nil for a field
	arg  int   // its index in call.args, or -1 if it is the callee
}

// link finds the edges of all functions, and so how each runs the functions that it is given.
func (p *program) link(pass *analysis.Pass, files []*ast.File) {
	for _, file := range files {
		ast.Inspect(file, func(n ast.Node) bool {
			p.linkFields(n)
			return true
		})
	}
	untilStable(p.functions, func(f *function) (grew bool) {
		f.edges = f.edges[:0]
		for _, c := range f.calls {
			f.edges = append(f.edges, p.edgesOf(pass, c)...)
		}
		for _, e := range f.edges {
			grew = e.local.noteUse(e.mode) || grew
			grew = f.noteParameter(variable(p.info, e.expr), e.mode) || grew
		}
		return grew
	})
	for obj, f := range p.byObject {
		if obj.Exported() {
			pass.ExportObjectFact(obj, &runsFact{f.runs})
		}
	}
}

func (p *program) linkFields(n ast.Node) {
	add := func(owner types.Type, to, value ast.Expr) {
		field := variable(p.info, to)
		if field == nil || !field.IsField() || !isRota(pathOf(field)) {
			return
		}
		if sig, ok := as[*types.Signature](field.Type()); ok {
			e := edge{target: p.resolve(value), expr: value, mode: rotaFieldMode(typeName(owner)+"."+field.Name(), sig)}
			e.local.noteUse(e.mode)
			p.fields = append(p.fields, e)
		}
	}
	switch n := n.(type) {
	case *ast.CompositeLit:
		for _, element := range n.Elts {
			assignments(element, func(to, value ast.Expr, _ int) { add(p.info.TypeOf(n), to, value) })
		}
	case *ast.AssignStmt:
		assignments(n, func(to, value ast.Expr, _ int) {
			if selector, ok := to.(*ast.SelectorExpr); ok {
				add(p.info.TypeOf(selector.X), to, value)
			}
		})
	}
}

func (p *program) edgesOf(pass *analysis.Pass, c *call) []edge {
	if p.info.Types[c.Fun].IsType() {
		return nil
	}
	edges := []edge{{target: c.target, expr: c.Fun, mode: inline, call: c, arg: -1}}
	for i, arg := range c.args {
		if sig, ok := as[*types.Signature](p.info.TypeOf(arg)); ok {
			edges = append(edges, edge{target: p.resolve(arg), expr: arg, mode: argumentMode(pass, c, i, sig), call: c, arg: i})
		}
	}
	for i, e := range edges {
		if c.isGo && e.mode == inline {
			edges[i].mode = goroutine
		}
	}
	return slices.DeleteFunc(edges, func(e edge) bool { return e.mode == unknown })
}

func argumentMode(pass *analysis.Pass, c *call, i int, sig *types.Signature) mode {
	var fact runsFact
	switch {
	case c.local != nil:
		fact.Modes = c.local.runs
	case c.obj == nil:
		return unknown
	case isRota(pathOf(c.obj)) && c.args[i] == c.recv: // a HandlerFunc's own methods call it
		return inline
	case isRota(pathOf(c.obj)):
		return rotaArgumentMode(c.obj, sig)
	case c.submitsToPool():
		return goroutine
	case !pass.ImportObjectFact(c.obj, &fact):
		return stdlibArgumentMode(c.obj)
	}
	return fact.Modes[param(i, len(fact.Modes))]
}

// submitsToPool reports whether c hands work to a library's goroutine pool, whose queue cannot be followed.
func (c *call) submitsToPool() bool {
	return c.local == nil && c.recv != nil && strings.HasSuffix(funcName(c.obj), "Pool.Submit")
}

// noteUse records that f, which may be nil, is run in mode m.
func (f *function) noteUse(m mode) (isNew bool) {
	if f == nil || m == unknown || slices.Contains(f.uses, m) {
		return false
	}
	f.uses = append(f.uses, m)
	return true
}

// noteParameter records that f runs v in mode m, if v is a parameter of f or of a function around it.
func (f *function) noteParameter(v *types.Var, m mode) (grew bool) {
	for ; f != nil && v != nil; f = f.parent {
		if i := slices.Index(f.params, v); i >= 0 {
			grew = m > f.runs[i]
			f.runs[i] = max(f.runs[i], m)
			return grew
		}
		if m == inline && len(f.uses) == 0 && isHTTPHandler(f.sig) {
			m = scheduled
		} else if m == inline { // then it runs wherever the literal does
			m = slices.Max(append([]mode{unknown}, f.uses...))
		}
	}
	return false
}

// allEdges returns the edges of every function and field.
func (p *program) allEdges() []edge {
	all := slices.Clone(p.fields)
	for _, f := range p.functions {
		all = append(all, f.edges...)
	}
	return all
}

// lends reports whether the function of a scheduled edge is given borrowed bytes.
func (e edge) lends(sig *types.Signature) bool {
	return startsWith(sig.Params(), isConn) || e.call != nil && slices.Contains(lendingCallees, funcName(e.call.obj))
}

// findLoopCode marks the functions that are known to run on a loop, by their use or by their parameters.
func (p *program) findLoopCode(files []*ast.File) {
	// A function that is named more often than it is run has been put somewhere, such as in a table of routes.
	stored := map[*function]int{}
	for _, file := range files {
		ast.Inspect(file, func(n ast.Node) bool {
			if id, ok := n.(*ast.Ident); ok {
				if obj, ok := p.info.Uses[id].(*types.Func); ok {
					stored[p.byObject[obj.Origin()]]++
				}
			}
			return true
		})
	}
	for _, e := range p.allEdges() {
		stored[e.local]--
		if e.local != nil && e.mode == scheduled {
			e.local.handler = true
			e.local.lent = e.local.lent || e.lends(e.local.sig)
		}
	}
	for _, f := range p.functions {
		f.classify(stored[f] > 0 || f.obj == nil && len(f.uses) == 0)
	}
	for _, f := range p.functions { // a literal comes after its parent
		f.onLoop = f.onLoop || f.parent != nil && f.parent.onLoop && f.runsInlineIn(f.parent)
	}
}

func (f *function) classify(isStored bool) {
	params := f.sig.Params()
	isEvent := f.sig.Recv() != nil && strings.HasPrefix(f.obj.Name(), "On") && startsWith(params, isConn)
	if isEvent || isStored && anyOf(params, isLoopValue) || len(f.uses) == 0 && isHTTPHandler(f.sig) {
		f.handler = true
		f.lent = f.lent || startsWith(params, isConn)
	}
	f.onLoop = f.handler || !f.onlyOffLoop() && anyOf(params, isTask)
}

func (f *function) runsInlineIn(caller *function) bool {
	return slices.ContainsFunc(caller.edges, func(e edge) bool { return e.local == f && e.mode == inline })
}

// onlyOffLoop reports whether f is known to run on other goroutines, and nowhere else.
func (f *function) onlyOffLoop() bool {
	if f.parent != nil && slices.Equal(f.uses, []mode{inline}) {
		return f.parent.onlyOffLoop()
	}
	return len(f.uses) > 0 && !slices.ContainsFunc(f.uses, func(m mode) bool { return !m.offLoop() })
}
