package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

var blockingAnalyzer = &analysis.Analyzer{
	Name:      "loopblock",
	Doc:       "report calls that block in code that runs on a loop",
	Run:       checkBlocking,
	Requires:  []*analysis.Analyzer{programAnalyzer},
	FactTypes: []analysis.Fact{new(blocksFact), new(dialsFact), new(clientFact), new(needsFact), new(resultFact), new(loopNeedsFact)},
}

// blocksFact says that a function blocks.
type blocksFact struct {
	Chain    []string // the calls that lead to the wait, which comes last
	Fix      string
	Reported bool // in the function's own package, which is the user's
}

func (*blocksFact) AFact() {}

const threadLock = "runtime.LockOSThread"

type blockingCheck struct {
	*program
	pass   *analysis.Pass
	blocks map[*function]*blocksFact
}

func checkBlocking(pass *analysis.Pass) (any, error) {
	b := blockingCheck{pass.ResultOf[programAnalyzer].(*program), pass, map[*function]*blocksFact{}}
	if len(b.functions) > 0 {
		exportClientFacts(pass)
	}
	for _, pos := range b.ignores.unexplained {
		pass.Reportf(pos, "%s needs a reason: write it after the directive, on the same line", ignoreDirective)
	}
	untilStable(b.functions, func(f *function) bool {
		if b.blocks[f] != nil {
			return false
		}
		b.waits(f, func(_ token.Pos, why blocksFact, _ *function) {
			if b.blocks[f] == nil {
				why.Reported = f.onLoop && !isLibrary(pass)
				b.blocks[f] = &why
			}
		})
		return b.blocks[f] != nil
	})
	for _, f := range b.functions {
		if f.obj != nil && f.obj.Exported() && b.blocks[f] != nil {
			pass.ExportObjectFact(f.obj, b.blocks[f])
		}
		if f.onLoop {
			b.waits(f, func(pos token.Pos, why blocksFact, callee *function) {
				if callee == nil || !callee.onLoop {
					b.report(pos, why)
				}
			})
		}
	}
	for _, e := range b.allEdges() { // callbacks from other packages
		if e.mode != scheduled || e.local != nil || b.ignores.covers(e.expr.Pos()) {
			continue
		}
		if why := b.summary(e.target); why != nil && !why.Reported {
			b.report(e.expr.Pos(), *why)
		}
	}
	b.checkWiring()
	b.exportHiddenImplementations()
	return nil, nil
}

// exportHiddenImplementations marks the methods of the package's interfaces that one of its unexported types blocks in.
// Under go vet, importers cannot see such a type.
func (b *blockingCheck) exportHiddenImplementations() {
	if isLibrary(b.pass) {
		return
	}
	scope := b.pass.Pkg.Scope()
	for _, f := range b.functions {
		if b.blocks[f] == nil || f.sig.Recv() == nil {
			continue
		}
		owner := named(f.sig.Recv().Type())
		if owner == nil || owner.Exported() {
			continue
		}
		for _, name := range scope.Names() {
			iface, ok := as[*types.Interface](scope.Lookup(name).Type())
			if !ok || !types.Implements(types.NewPointer(owner.Type()), iface) {
				continue
			}
			for method := range iface.Methods() {
				if method.Name() == f.obj.Name() && method.Pkg() == b.pass.Pkg {
					b.pass.ExportObjectFact(method, b.summary(target{local: f, obj: f.obj}))
				}
			}
		}
	}
}

func (b *blockingCheck) report(pos token.Pos, why blocksFact) {
	harm := "blocks the loop"
	if why.Fix == fixThread {
		harm = "leaves the loop locked to its thread"
	}
	b.pass.Reportf(pos, "%s %s: %s", joinChain(why.Chain), harm, why.Fix)
}

// waits calls found for each place where f blocks. callee is set if the cause is in another function of this package.
func (b *blockingCheck) waits(f *function, found func(pos token.Pos, why blocksFact, callee *function)) {
	add := func(pos token.Pos, why blocksFact, callee *function) {
		if !b.ignores.covers(pos) {
			found(pos, why, callee)
		}
	}
	for _, e := range f.edges {
		if e.mode != inline {
			continue
		}
		if e.arg < 0 && b.isHarmless(f, e.call) {
			continue
		}
		if why, callee := b.cause(e); why != nil {
			add(e.expr.Pos(), *why, callee)
		}
	}
	// A library's channels mostly guard what is ready at once. Where it means to wait, it takes a context.
	if isLibrary(b.pass) && !startsWith(f.sig.Params(), isContext) {
		return
	}
	b.channelWaits(f, func(pos token.Pos, what string) {
		add(pos, blocksFact{Chain: []string{what}, Fix: fixWait}, nil)
	})
}

func (b *blockingCheck) cause(e edge) (why *blocksFact, callee *function) {
	if e.arg < 0 && (isRemoteCall(b.pass, e.call) || b.usesBlockingStream(e.call)) {
		return &blocksFact{Chain: via(e.target, nil), Fix: fixOffload}, nil
	}
	for _, t := range b.implementations(b.pass, e.target) {
		if why := b.summary(t); why != nil {
			return why, t.local
		}
	}
	return nil, nil
}

// summary says why a call of t blocks, or returns nil. The chain starts with t.
func (b *blockingCheck) summary(t target) *blocksFact {
	var why blocksFact
	switch {
	case b.blocks[t.local] != nil:
		why = *b.blocks[t.local]
	case t.obj == nil || t.local != nil:
		return nil
	case funcName(t.obj) == threadLock:
		why.Fix = fixThread
	case !b.pass.ImportObjectFact(t.obj, &why):
		why.Fix = stdlibBlocks(t.obj) + rotaBlocks(t.obj)
	}
	if why.Fix == "" {
		return nil
	}
	why.Chain = via(t, why.Chain)
	return &why
}

// isHarmless reports whether c only looks as if it blocks.
func (b *blockingCheck) isHarmless(f *function, c *call) bool {
	switch funcName(c.obj) {
	case "sync.Cond.Wait": // a library's pool waits only if it is full, and was configured to
		return isLibrary(b.pass)
	case "sync.WaitGroup.Wait":
		return isLibrary(b.pass) && b.computesInParallel(f)
	case threadLock:
		unlocks := false
		ast.Inspect(f.body, func(n ast.Node) bool {
			if e, ok := n.(*ast.CallExpr); ok && funcName(b.calls[e].obj) == "runtime.UnlockOSThread" {
				unlocks = true
			}
			return !unlocks
		})
		return unlocks || isLibrary(b.pass)
	}
	return c.recv != nil && b.isConsole(c.recv)
}

// computesInParallel reports whether f starts goroutines, none of which blocks, as a compressor does.
func (b *blockingCheck) computesInParallel(f *function) (starts bool) {
	for _, e := range f.edges {
		if e.mode != goroutine {
			continue
		}
		if e.local == nil || b.blocks[e.local] != nil {
			return false
		}
		starts = true
	}
	return starts
}

func (b *blockingCheck) isConsole(e ast.Expr) bool {
	v := variable(b.info, b.origin(e))
	return v != nil && pathOf(v) == "os" && (v.Name() == "Stdout" || v.Name() == "Stderr")
}

// usesBlockingStream reports whether c reads or writes a file, a socket or the body of net/http's response.
func (b *blockingCheck) usesBlockingStream(c *call) bool {
	if c.obj == nil || pathOf(c.obj) == "fmt" || pathOf(c.obj) == "net" || isRota(pathOf(c.obj)) {
		return false
	}
	return slices.ContainsFunc(b.streams(c), func(e ast.Expr) bool {
		if selector, ok := e.(*ast.SelectorExpr); ok && isType(b.info.TypeOf(selector.X), "net/http.Response") {
			return true
		}
		t := b.info.TypeOf(e)
		if results, ok := t.(*types.Tuple); ok {
			t = results.At(0).Type()
		}
		return !b.isConsole(e) && isType(t, "os.File", "net.Conn", "net.TCPConn", "net.UnixConn", "crypto/tls.Conn")
	})
}
