package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

var getterName = regexp.MustCompile(`(?i)^(get|load|find|lookup|context$)`)

// maxParams is how many parameters a loan has bits for.
const maxParams = 64

// flow follows short-lived values through one function and its literals, in the order of the source.
type flow struct {
	*escapeCheck
	f       *function
	current *function // f, or the literal that is being read
	loans   map[*types.Var]loan
}

func (c *escapeCheck) follow(f *function) {
	w := flow{c, f, f, map[*types.Var]loan{}}
	for i, v := range f.params[:min(len(f.params), maxParams)] {
		if !canRefer(v.Type()) {
			continue
		}
		l := loan{Params: 1 << i}
		if f.handler {
			l.What = loanOfParameter(v.Type(), f.lent)
		}
		w.loans[v] = l
	}
	w.walk(f)
}

func (w *flow) walk(f *function) {
	outer := w.current
	w.current = f
	ast.Inspect(f.body, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncLit:
			if literal := w.byLiteral[n]; !slices.Contains(literal.uses, goroutine) && !slices.Contains(literal.uses, scheduled) {
				w.walk(literal)
			}
			return false
		case *ast.AssignStmt, *ast.ValueSpec:
			assignments(n, func(to, value ast.Expr, result int) { w.assign(to, w.result(value, result)) })
		case *ast.RangeStmt:
			for _, to := range []ast.Expr{n.Key, n.Value} {
				if to != nil {
					w.assign(to, w.loanOf(n.X))
				}
			}
		case *ast.SendStmt:
			w.escape(n, w.loanOf(n.Value), escape{Into: "a channel", Joinable: true})
		case *ast.CallExpr:
			w.call(w.calls[n])
		case *ast.ReturnStmt:
			w.returns(n)
		}
		return true
	})
	w.current = outer
}

func (w *flow) returns(n *ast.ReturnStmt) {
	if w.current != w.f {
		return
	}
	summary := w.summaries[w.f]
	for _, e := range n.Results {
		summary.Returns = summary.Returns.with(w.result(e, 0))
	}
	if len(n.Results) == 0 {
		for v := range w.f.sig.Results().Variables() {
			summary.Returns = summary.Returns.with(w.loans[v])
		}
	}
}

func (w *flow) assign(to ast.Expr, l loan) {
	if !canRefer(w.info.TypeOf(to)) {
		l = loan{}
	}
	if v := variable(w.info, to); v != nil && !v.IsField() && w.isLocal(v) {
		w.loans[v] = l
		return
	}
	switch to := to.(type) {
	case *ast.IndexExpr:
		l = l.with(w.loanOf(to.Index))
	case *ast.SelectorExpr:
		if v := variable(w.info, to.X); v != nil && l == (loan{}) && refersOnlyThrough(v.Type(), variable(w.info, to)) {
			delete(w.loans, v) // its bytes were replaced by a copy
		}
	}
	w.store(to, to, l, nil)
}

func (w *flow) isLocal(v *types.Var) bool {
	return !isGlobal(v) && w.f.node.Pos() <= v.Pos() && v.Pos() < w.f.node.End()
}

// store notes that l is put somewhere inside place.
func (w *flow) store(at ast.Node, place ast.Expr, l loan, chain []string) {
	root := w.rootOf(place, 0)
	if l == (loan{}) || root == nil || w.isUndone(at, place, l) {
		return
	}
	i := slices.Index(w.f.params, root)
	isShared := i >= 0 && isReference(root.Type())
	switch {
	case isGlobal(root):
		w.escape(at, l, escape{Into: "the global " + root.Name(), Chain: chain})
	case w.f.handler && (isShared || !w.isLocal(root) && !w.f.sharesHandlerWith(root)):
		w.escape(at, l, escape{Into: types.ExprString(place), Chain: chain})
	case isShared:
		for from := range w.f.params {
			if from != i && l.Params&(1<<from) != 0 {
				w.summaries[w.f].Stores[from] = stored{i, l.What}
			}
		}
	default:
		w.loans[root] = w.loans[root].with(l)
	}
}

// sharesHandlerWith reports whether v belongs to a function around f that also runs on the loop, and so is short-lived too.
func (f *function) sharesHandlerWith(v *types.Var) bool {
	for outer := f.parent; outer != nil; outer = outer.parent {
		if outer.body.Pos() <= v.Pos() && v.Pos() < outer.body.End() {
			return outer.onLoop && !f.lent
		}
	}
	return false
}

// rootOf returns the variable through which place is reached. A local pointer counts as what it was taken from.
func (w *flow) rootOf(place ast.Expr, depth int) *types.Var {
	const maxDepth = 16 // variables can be assigned to each other
	if depth > maxDepth {
		return nil
	}
	switch e := ast.Unparen(place).(type) {
	case *ast.Ident:
		v := variable(w.info, e)
		if values := w.values[v]; len(values) > 0 && values[0] != nil && w.isLocal(v) && isReference(v.Type()) {
			if from := w.rootOf(values[0], depth+1); from != nil {
				return from
			}
		}
		return v
	case *ast.SelectorExpr:
		if w.info.Selections[e] == nil {
			return variable(w.info, e.Sel)
		}
		return w.rootOf(e.X, depth+1)
	case *ast.IndexExpr:
		return w.rootOf(e.X, depth+1)
	case *ast.StarExpr:
		return w.rootOf(e.X, depth+1)
	case *ast.UnaryExpr:
		return w.rootOf(e.X, depth+1)
	case *ast.TypeAssertExpr:
		return w.rootOf(e.X, depth+1)
	case *ast.CallExpr:
		// A getter returns part of its receiver. A pool's value is the caller's alone.
		if c := w.calls[e]; c.recv != nil && getterName.MatchString(c.obj.Name()) && !strings.Contains(funcName(c.obj), "Pool.") {
			return w.rootOf(c.recv, depth+1)
		}
	}
	return nil
}

func (w *flow) call(c *call) {
	if c.isGo {
		l := w.loanOf(c.Fun)
		for _, arg := range c.Args {
			l = l.with(w.loanOf(arg))
		}
		w.escape(c, l, escape{Into: "a goroutine", Joinable: true})
		return
	}
	for _, e := range w.current.edges {
		if e.call == c && e.mode == goroutine && (c.opaque || c.submitsToPool()) {
			w.escape(e.expr, w.loanOf(e.expr), escape{Into: "a goroutine", Joinable: true})
		} else if e.call == c && c.opaque && e.mode == scheduled {
			w.escape(e.expr, w.loanOf(e.expr), escape{Into: "a later callback", Joinable: true})
		}
	}
	if c.obj != nil && c.recv != nil && keepsArguments(c.obj) {
		for _, arg := range c.Args {
			w.store(c, c.recv, w.loanOf(arg), nil)
		}
	}
	summary := w.summary(c.target)
	if summary.Reported && c.local != nil {
		return
	}
	for i, arg := range c.args {
		i = c.paramOf(i)
		if way, ok := summary.Escapes[i]; ok {
			way.Chain = via(c.target, way.Chain)
			if way.Joinable || !w.isUndone(c, c.args[0], w.loanOf(arg)) {
				w.escape(c, w.loanOf(arg), way)
			}
		} else if s, ok := summary.Stores[i]; ok && s.In < len(c.args) {
			w.store(c, c.args[s.In], loan{What: s.What}.with(w.loanOf(arg)), via(c.target, nil))
		}
	}
}

// paramOf returns which parameter takes argument i, as the last may be variadic.
func (c *call) paramOf(i int) int {
	switch {
	case c.local != nil:
		return param(i, len(c.local.params))
	case c.obj != nil && c.obj.Signature().Recv() != nil:
		return param(i, c.obj.Signature().Params().Len()+1)
	case c.obj != nil:
		return param(i, c.obj.Signature().Params().Len())
	}
	return i
}

// escape reports l if it is known to be short-lived. Otherwise it notes the parameters in it, for the callers to judge.
func (w *flow) escape(at ast.Node, l loan, way escape) {
	if l == (loan{}) || w.ignores.covers(at.Pos()) || way.Joinable && w.isJoined(at) {
		return
	}
	callerMayJoin := way.Joinable && !w.f.handler && l.Params != 0 && l.What != borrowedBytes
	if l.What != "" && !callerMayJoin {
		w.report(at.Pos(), l.What, way)
		if !w.f.handler {
			return
		}
	}
	for i := range w.f.params {
		if _, known := w.summaries[w.f].Escapes[i]; !known && l.Params&(1<<i) != 0 {
			w.summaries[w.f].Escapes[i] = way
		}
	}
}

// isJoined reports whether the function goes on to wait, and so presumably for the work that it started at the given place.
func (w *flow) isJoined(at ast.Node) (joined bool) {
	ast.PreorderStack(w.f.body, nil, func(n ast.Node, stack []ast.Node) bool {
		if _, isGo := n.(*ast.GoStmt); isGo || joined || n == at {
			return false
		}
		if n.End() <= at.End() && !slices.ContainsFunc(stack, isDeferStmt) {
			return true
		}
		switch n := n.(type) {
		case *ast.UnaryExpr:
			joined = n.Op == token.ARROW
		case *ast.RangeStmt:
			joined = is[*types.Chan](w.info.TypeOf(n.X))
		case *ast.SelectorExpr:
			method := w.resolve(n).obj
			joined = method != nil && (method.Name() == "Wait" || slices.Contains(joiningMethods, funcName(method)))
		}
		return true
	})
	return joined
}

func isDeferStmt(n ast.Node) bool {
	_, ok := n.(*ast.DeferStmt)
	return ok
}

// isUndone reports whether the function takes back what it stores in place, as a handler does that registers its stream for a while.
func (w *flow) isUndone(at ast.Node, place ast.Expr, l loan) (undone bool) {
	if l == (loan{}) {
		return false
	}
	text := types.ExprString(place)
	if index, ok := place.(*ast.IndexExpr); ok {
		text = types.ExprString(index.X)
	}
	_, byCall := at.(*ast.CallExpr)
	ast.PreorderStack(w.f.body, nil, func(n ast.Node, stack []ast.Node) bool {
		deferred := slices.ContainsFunc(stack, isDeferStmt)
		if undone || n == at || n.Pos() < at.End() && !deferred {
			return !undone
		}
		switch n := n.(type) {
		case *ast.AssignStmt:
			assignments(n, func(to, value ast.Expr, _ int) {
				removes := deferred && l.What != borrowedBytes && w.shortensSlice(value)
				undone = undone || types.ExprString(to) == text && (removes || w.info.Types[value].IsNil())
			})
		case *ast.CallExpr:
			c := w.calls[n]
			onPlace := len(c.args) > 0 && types.ExprString(c.args[0]) == text
			isUnlock := c.obj != nil && (c.obj.Name() == "Unlock" || c.obj.Name() == "RUnlock")
			undone = onPlace && l.What != borrowedBytes && (builtin(w.info, n) == "delete" || byCall && deferred && !isUnlock)
		}
		return true
	})
	return undone
}

func (w *flow) shortensSlice(value ast.Expr) bool {
	c := w.callOf(value)
	return c != nil && strings.HasPrefix(funcName(c.obj), "slices.Delete")
}
