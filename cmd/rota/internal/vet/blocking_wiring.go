package vet

// A handler often calls an interface whose implementation it does not import. Such a call is
// passed up as a fact, and is judged in the package that wires the two together.

import (
	"go/ast"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
)

// needsFact lists the methods of interfaces that a function calls, for which no blocking implementation was in sight.
type needsFact struct{ Methods []string }

// loopNeedsFact has those methods for all loop code in a package and its imports, each with the place of a call.
type loopNeedsFact struct{ CalledAt map[string]string }

// resultFact says which methods block, by name, in the values that a function returns as an interface.
type resultFact struct{ Blocks map[string]*blocksFact }

func (*needsFact) AFact()     {}
func (*resultFact) AFact()    {}
func (*loopNeedsFact) AFact() {}

func (b *blockingCheck) checkWiring() {
	if isLibrary(b.pass) || len(b.functions) == 0 {
		return
	}
	for _, f := range b.functions {
		if f.obj == nil || !f.obj.Exported() {
			continue
		}
		if blocks := b.resultBlocks(f); len(blocks) > 0 {
			b.pass.ExportObjectFact(f.obj, &resultFact{blocks})
		}
	}
	calledAt := b.loopNeeds()
	if len(calledAt) == 0 {
		return
	}
	b.pass.ExportPackageFact(&loopNeedsFact{calledAt})
	for _, f := range b.functions {
		inspect(f.body, func(n ast.Node) {
			assignments(n, func(to, value ast.Expr, _ int) { b.checkConversion(value, b.info.TypeOf(to), calledAt) })
		})
		for _, c := range f.calls {
			if sig, ok := as[*types.Signature](b.info.TypeOf(c.Fun)); ok {
				for i, arg := range c.Args[:min(len(c.Args), sig.Params().Len())] {
					b.checkConversion(arg, sig.Params().At(i).Type(), calledAt)
				}
			}
		}
	}
}

// loopNeeds exports each function's needs, and returns those of loop code.
func (b *blockingCheck) loopNeeds() map[string]string {
	calledAt := map[string]string{}
	for _, imported := range b.pass.Pkg.Imports() {
		if fact := new(loopNeedsFact); b.pass.ImportPackageFact(imported, fact) {
			maps.Copy(calledAt, fact.CalledAt)
		}
	}
	needs := map[*function][]string{}
	untilStable(b.functions, func(f *function) bool {
		before := len(needs[f])
		for _, e := range f.edges {
			for _, method := range b.needsOf(e, needs) {
				if slices.Contains(needs[f], method) {
					continue
				}
				needs[f] = append(needs[f], method)
				if f.onLoop {
					calledAt[method] = filepath.Base(b.pass.Fset.Position(e.expr.Pos()).String())
				}
			}
		}
		return len(needs[f]) > before
	})
	for f, methods := range needs {
		if f.obj != nil && f.obj.Exported() {
			b.pass.ExportObjectFact(f.obj, &needsFact{methods})
		}
	}
	return calledAt
}

func (b *blockingCheck) needsOf(e edge, needs map[*function][]string) (methods []string) {
	if e.mode != inline || b.ignores.covers(e.expr.Pos()) {
		return nil
	}
	if why, _ := b.cause(e); why != nil {
		return nil // it is reported already
	}
	if b.ownInterface(b.pass, e.target) != nil {
		methods = append(methods, funcName(e.obj))
	}
	for _, t := range b.implementations(b.pass, e.target) {
		fact := needsFact{needs[t.local]}
		if t.local == nil && t.obj != nil {
			b.pass.ImportObjectFact(t.obj, &fact)
		}
		methods = append(methods, fact.Methods...)
	}
	return methods
}

// checkConversion reports a value that becomes an interface, if loop code calls a method of it that blocks.
func (b *blockingCheck) checkConversion(value ast.Expr, to types.Type, calledAt map[string]string) {
	iface, ok := as[*types.Interface](to)
	if !ok || b.ignores.covers(value.Pos()) {
		return
	}
	for method := range iface.Methods() {
		at, isCalled := calledAt[funcName(method)]
		if !isCalled {
			continue
		}
		if why := b.methodBlocks(value, method); why != nil {
			b.pass.Reportf(value.Pos(), "%s blocks the loop, where %s calls it as %s: %s", joinChain(why.Chain), at, shortName(method), why.Fix)
		}
	}
}

// methodBlocks says why a method of value blocks, or returns nil. It looks through a constructor that returns an interface.
func (b *blockingCheck) methodBlocks(value ast.Expr, method *types.Func) *blocksFact {
	from := b.info.TypeOf(value)
	if named(from) == nil {
		return nil
	}
	if !types.IsInterface(from) {
		return b.summary(b.methodOf(from, method))
	}
	var fact resultFact
	if c := b.callOf(value); c != nil && c.obj != nil && c.local == nil {
		b.pass.ImportObjectFact(c.obj, &fact)
	}
	return fact.Blocks[method.Name()]
}

// resultBlocks returns the methods that block in f's first result, if that is an interface.
func (b *blockingCheck) resultBlocks(f *function) map[string]*blocksFact {
	if f.sig.Results().Len() == 0 {
		return nil
	}
	iface, ok := as[*types.Interface](f.sig.Results().At(0).Type())
	if !ok {
		return nil
	}
	blocks := map[string]*blocksFact{}
	inspect(f.body, func(n ast.Node) {
		if ret, ok := n.(*ast.ReturnStmt); ok && len(ret.Results) > 0 {
			for method := range iface.Methods() {
				if why := b.methodBlocks(ret.Results[0], method); why != nil {
					blocks[method.Name()] = why
				}
			}
		}
	})
	return blocks
}
