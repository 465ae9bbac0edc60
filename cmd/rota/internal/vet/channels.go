package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// channelWaits calls found for each place where f may wait on a channel.
func (p *program) channelWaits(f *function, found func(pos token.Pos, what string)) {
	var cases []ast.Node // of select statements, which are judged whole
	inSelect := func(n ast.Node) bool {
		return slices.ContainsFunc(cases, func(c ast.Node) bool { return contains(c, n) })
	}
	inspect(f.body, func(n ast.Node) {
		switch n := n.(type) {
		case *ast.SelectStmt:
			before := len(cases)
			for _, clause := range n.Body.List {
				if comm := clause.(*ast.CommClause).Comm; comm != nil {
					cases = append(cases, comm)
				}
			}
			if len(cases)-before == len(n.Body.List) {
				found(n.Pos(), "a select with no default")
			}
		case *ast.RangeStmt:
			if is[*types.Chan](p.info.TypeOf(n.X)) {
				found(n.Pos(), "a range over a channel")
			}
		case *ast.SendStmt:
			if !inSelect(n) && !p.isQueue(n.Chan) {
				found(n.Pos(), "a channel send")
			}
		case *ast.UnaryExpr:
			if n.Op == token.ARROW && !inSelect(n) && !p.releasesSlot(f, n) {
				found(n.Pos(), "a channel receive")
			}
		}
	})
}

// isQueue reports whether a channel may have a buffer that is meant to have room. A semaphore's is meant to fill.
func (p *program) isQueue(channel ast.Expr) bool {
	made := p.callOf(channel)
	if made == nil || builtin(p.info, made.CallExpr) != "make" {
		return true
	}
	if len(made.Args) == 1 {
		return false
	}
	t, _ := as[*types.Chan](p.info.TypeOf(channel))
	v := variable(p.info, channel)
	isShared := v != nil && (v.IsField() || isGlobal(v))
	return t == nil || !isShared || !types.Identical(t.Elem(), types.NewStruct(nil, nil))
}

// releasesSlot reports whether a receive takes back what the same function has sent, as from a semaphore.
func (p *program) releasesSlot(f *function, receive *ast.UnaryExpr) (sent bool) {
	if f.parent != nil {
		f = f.parent
	}
	channel := types.ExprString(receive.X)
	inspect(f.body, func(n ast.Node) {
		if send, ok := n.(*ast.SendStmt); ok && send.Pos() < receive.Pos() && types.ExprString(send.Chan) == channel {
			sent = true
		}
	})
	return sent
}
