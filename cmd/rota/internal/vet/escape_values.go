package vet

import (
	"go/ast"
	"go/types"
)

// loanOf says which short-lived values e may refer to.
func (w *flow) loanOf(e ast.Expr) (l loan) {
	if !canRefer(w.info.TypeOf(e)) {
		return l
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return w.loans[variable(w.info, e)]
	case *ast.SelectorExpr:
		return w.partOf(e)
	case *ast.SliceExpr:
		if room := w.info.Types[e.Max].Value; room != nil && room.String() == "0" {
			return l // appending to b[:0:0] makes a copy
		}
		return w.loanOf(e.X)
	case *ast.IndexExpr:
		return w.loanOf(e.X)
	case *ast.StarExpr:
		return w.loanOf(e.X)
	case *ast.UnaryExpr:
		return w.loanOf(e.X)
	case *ast.TypeAssertExpr:
		return w.loanOf(e.X)
	case *ast.CompositeLit:
		for _, element := range e.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				element = pair.Value
			}
			l = l.with(w.loanOf(element))
		}
	case *ast.FuncLit:
		return w.captured(e)
	case *ast.CallExpr:
		return w.result(e, 0)
	}
	return l
}

// partOf is loanOf for a field or a method value. A field shares its struct's loan only if its type fits what was lent.
func (w *flow) partOf(e *ast.SelectorExpr) loan {
	l, t := w.loanOf(e.X), w.info.TypeOf(e)
	if selection := w.info.Selections[e]; selection == nil || selection.Kind() == types.MethodVal {
		return l
	}
	if l.What != "" && !holds(t, l.What == borrowedBytes, 0) {
		return loan{}
	}
	if !holds(t, true, 0) && !holds(t, false, 0) {
		return loan{}
	}
	return l
}

// captured returns the loans of the variables that a literal uses. Of a struct it counts only the fields that are named.
func (w *flow) captured(literal *ast.FuncLit) (l loan) {
	ast.Inspect(literal.Body, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.SelectorExpr:
			if v := variable(w.info, n.Sel); v != nil && v.IsField() {
				if _, isName := n.X.(*ast.Ident); isName {
					l = l.with(w.loanOf(n))
					return false
				}
			}
		case *ast.Ident:
			if v := variable(w.info, n); v != nil && (v.Pos() < literal.Pos() || v.Pos() >= literal.End()) {
				l = l.with(w.loans[v])
			}
		}
		return true
	})
	return l
}

// result is loanOf for one result of an expression that may have several.
func (w *flow) result(e ast.Expr, i int) loan {
	t := w.info.TypeOf(e)
	if results, ok := t.(*types.Tuple); ok && i < results.Len() {
		t = results.At(i).Type()
	}
	expr, isCall := ast.Unparen(e).(*ast.CallExpr)
	switch {
	case !canRefer(t):
		return loan{}
	case !isCall:
		return w.loanOf(e)
	case w.info.Types[expr.Fun].IsType():
		return w.loanOf(expr.Args[0])
	case builtin(w.info, expr) == "append":
		return w.appended(expr)
	case w.calls[expr].opaque:
		return w.opaqueResult(w.calls[expr], t)
	}
	c := w.calls[expr]
	returns := w.summary(c.target).Returns
	l := loan{What: returns.What}
	for i, arg := range c.args {
		if returns.Params&(1<<c.paramOf(i)) != 0 {
			l = l.with(w.loanOf(arg))
		}
	}
	return l
}

func (w *flow) appended(e *ast.CallExpr) (l loan) {
	for i, arg := range e.Args {
		if i == 0 || !isBytes(w.info.TypeOf(e)) { // bytes are copied
			l = l.with(w.loanOf(arg))
		}
	}
	return l
}

// opaqueResult judges a result of type t from a function whose body is not known.
func (w *flow) opaqueResult(c *call, t types.Type) (l loan) {
	if c.obj == nil {
		return l
	}
	fromRota := isRota(pathOf(c.obj))
	switch {
	case c.recv != nil && isBytes(t) && lendsResult(c.obj, w.info.TypeOf(c.recv)):
		return loan{w.loanOf(c.recv).Params, borrowedBytes}
	case fromRota && c.recv != nil && isHandle(t):
		return loan{w.loanOf(c.recv).Params, handleTypes[typeName(t)]}
	case fromRota && c.recv != nil && isHandle(w.info.TypeOf(c.recv)):
		if isType(t, "io.Reader", "iter.Seq2", "backpressure.Source", "backpressure.Sink") {
			return w.loanOf(c.recv)
		}
	case !fromRota && len(c.args) > 0 && (sharesArgument(c.obj) || isWrapper(c.obj)):
		return w.loanOf(c.args[0])
	}
	return l
}

// canRefer reports whether a value of type t can refer to a request or to bytes. Contexts and errors are the user's to keep.
func canRefer(t types.Type) bool {
	if t == nil || isError(t) || isContext(t) || is[*types.Basic](t) || is[*types.Chan](t) {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Array:
		return canRefer(t.Elem())
	case *types.Slice:
		return isBytes(t) || !is[*types.Basic](t.Elem())
	}
	return true
}

// holds reports whether t is, or directly contains, bytes or else a request or the like.
func holds(t types.Type, bytes bool, depth int) bool {
	const maxDepth = 3
	if bytes && isBytes(t) || !bytes && isHandle(t) {
		return true
	}
	if depth == maxDepth {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Slice:
		return holds(t.Elem(), bytes, depth+1)
	case *types.Map:
		return holds(t.Elem(), bytes, depth+1)
	case *types.Struct:
		for field := range t.Fields() {
			if holds(field.Type(), bytes, depth+1) {
				return true
			}
		}
	}
	return false
}

// isReference reports whether a store through a value of type t is seen by others who have that value.
func isReference(t types.Type) bool { return is[*types.Pointer](t) || is[*types.Map](t) }
