package vet

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/cfg"
)

var lockAnalyzer = &analysis.Analyzer{
	Name:      "awaitlock",
	Doc:       "report locks that are held across an await",
	Run:       checkLocks,
	Requires:  []*analysis.Analyzer{programAnalyzer},
	FactTypes: []analysis.Fact{new(awaitsFact)},
}

// awaitsFact says whether a function awaits, and what it does with locks.
type awaitsFact struct {
	Awaits  bool
	Chain   []string       // the calls that lead to the await
	Writes  bool           // it writes to a response, which awaits unless it is the first write
	Locked  map[int]string // the parameters that it calls with a lock held, and that lock
	Locks   string         // a lock in its receiver that it returns holding, such as ".mu"
	Unlocks string         // one that it releases without having taken it
}

func (*awaitsFact) AFact() {}

// lockState is what may be true at a point in a function.
type lockState struct {
	held  map[string]token.Pos // by the lock's expression
	wrote bool
}

func (s lockState) clone() lockState { return lockState{maps.Clone(s.held), s.wrote} }

func (s *lockState) merge(other lockState) (grew bool) {
	grew = other.wrote && !s.wrote
	s.wrote = s.wrote || other.wrote
	for lock, pos := range other.held {
		if _, ok := s.held[lock]; !ok {
			s.held[lock], grew = pos, true
		}
	}
	return grew
}

type lockCheck struct {
	*program
	pass      *analysis.Pass
	summaries map[*function]*awaitsFact
	reporting bool
}

func checkLocks(pass *analysis.Pass) (any, error) {
	l := lockCheck{program: pass.ResultOf[programAnalyzer].(*program), pass: pass, summaries: map[*function]*awaitsFact{}}
	for _, f := range l.functions {
		l.summaries[f] = &awaitsFact{Locked: map[int]string{}}
	}
	untilStable(l.functions, func(f *function) bool {
		before := l.summaries[f].size()
		l.walk(f)
		return l.summaries[f].size() > before
	})
	l.reporting = true
	for _, f := range l.functions {
		if f.obj != nil && f.obj.Exported() && l.summaries[f].size() > 0 {
			pass.ExportObjectFact(f.obj, l.summaries[f])
		}
		if !f.onlyOffLoop() && !isLibrary(pass) { // there the same calls block, and hold up only that goroutine
			l.walk(f)
		}
	}
	return nil, nil
}

// size counts what the summary says. It only ever grows.
func (a *awaitsFact) size() int {
	n := len(a.Locked)
	for _, said := range []bool{a.Awaits, a.Writes, a.Locks != "", a.Unlocks != ""} {
		if said {
			n++
		}
	}
	return n
}

// walk follows the locks along every path through f.
func (l *lockCheck) walk(f *function) {
	if len(f.calls) == 0 {
		return
	}
	graph := cfg.New(f.body, func(e *ast.CallExpr) bool { return builtin(l.info, e) != "panic" })
	entries := map[*cfg.Block]*lockState{graph.Blocks[0]: {held: map[string]token.Pos{}}}
	reporting := l.reporting
	l.reporting = false
	for queue := graph.Blocks[:1:1]; len(queue) > 0; queue = queue[1:] {
		exit := l.block(f, queue[0], entries[queue[0]].clone())
		for _, next := range queue[0].Succs {
			if entries[next] == nil {
				entries[next] = new(exit.clone())
			} else if !entries[next].merge(exit) {
				continue
			}
			queue = append(queue, next)
		}
	}
	l.reporting = reporting
	for _, block := range graph.Blocks {
		if entry := entries[block]; entry != nil && reporting {
			l.block(f, block, entry.clone())
		}
	}
}

func (l *lockCheck) block(f *function, block *cfg.Block, state lockState) lockState {
	for _, node := range block.Nodes {
		for _, c := range l.callsIn(node) {
			if !c.isGo && !c.isDefer {
				l.step(f, c, &state)
			}
		}
	}
	if block.Return() == nil {
		return state
	}
	exit := state.clone()
	for _, c := range slices.Backward(f.calls) {
		if c.isDefer && c.Pos() < block.Return().Pos() {
			l.step(f, c, &exit)
		}
	}
	if summary := l.summaries[f]; len(f.body.List) == 1 && len(exit.held) == 1 {
		for lock := range exit.held {
			summary.Locks = cmp.Or(summary.Locks, f.inReceiver(lock))
		}
	}
	return state
}

// callsIn returns the calls in a statement, with each after those of its arguments.
func (l *lockCheck) callsIn(node ast.Node) (calls []*call) {
	inspect(node, func(n ast.Node) {
		if e, ok := n.(*ast.CallExpr); ok {
			calls = append(calls, l.calls[e])
		}
	})
	slices.SortFunc(calls, func(a, b *call) int { return int(a.End() - b.End()) })
	return calls
}

// inReceiver turns "s.mu" into ".mu", if s is the receiver of f. Otherwise it returns "".
func (f *function) inReceiver(lock string) string {
	if recv := f.sig.Recv(); recv != nil && strings.HasPrefix(lock, recv.Name()+".") {
		return lock[len(recv.Name()):]
	}
	return ""
}

func (l *lockCheck) step(f *function, c *call, state *lockState) {
	if l.changesLock(f, c, state) {
		return
	}
	own, callee := l.summaries[f], l.summary(c.target)
	for _, e := range f.edges {
		if e.call != c || e.mode != inline {
			continue
		}
		if i := slices.Index(f.params, variable(l.info, e.expr)); i >= 0 && len(state.held) > 0 {
			own.Locked[i] = slices.Min(slices.Collect(maps.Keys(state.held)))
		}
		does := l.effect(e)
		awaits := does.Awaits || does.Writes && state.wrote
		state.wrote = state.wrote || does.Writes
		own.Writes = own.Writes || does.Writes
		if !awaits {
			continue
		}
		if !own.Awaits {
			own.Awaits, own.Chain = true, does.Chain
		}
		if lock, ok := callee.Locked[e.arg]; ok {
			l.report(e.expr.Pos(), lock, "by "+types.ExprString(c.Fun), does.Chain)
		}
		for _, lock := range slices.Sorted(maps.Keys(state.held)) {
			if at := state.held[lock]; !l.ignores.covers(at) {
				l.report(c.Pos(), lock, "at "+filepath.Base(l.pass.Fset.Position(at).String()), does.Chain)
			}
		}
		return
	}
}

func (l *lockCheck) report(pos token.Pos, lock, where string, chain []string) {
	if l.reporting && !l.ignores.covers(pos) {
		l.pass.Reportf(pos, "%s, locked %s, is held while %s awaits, so the next task to lock it deadlocks the loop: "+
			"unlock before the await, or use a semaphore.Semaphore", lock, where, joinChain(chain))
	}
}

// changesLock applies c to state, if c takes or releases a lock.
func (l *lockCheck) changesLock(f *function, c *call, state *lockState) bool {
	if once := l.callOf(c.Fun); once != nil && funcName(once.obj) == "sync.OnceFunc" {
		c = &call{CallExpr: c.CallExpr, target: l.resolve(once.Args[0])}
	}
	if c.recv == nil || c.obj == nil {
		return false
	}
	recv, callee := types.ExprString(c.recv), l.summary(c.target)
	var locks, unlocks string
	switch {
	case callee.Locks != "":
		locks = recv + callee.Locks
	case callee.Unlocks != "":
		unlocks = recv + callee.Unlocks
	case pathOf(c.obj) != "sync":
		return false
	case c.obj.Name() == "Lock", c.obj.Name() == "RLock":
		locks = recv
	case c.obj.Name() == "Unlock", c.obj.Name() == "RUnlock":
		unlocks = recv
	}
	if locks != "" {
		state.held[locks] = c.Pos()
	}
	if unlocks != "" && len(f.body.List) == 1 {
		l.summaries[f].Unlocks = cmp.Or(l.summaries[f].Unlocks, f.inReceiver(unlocks))
	}
	delete(state.held, unlocks)
	return locks+unlocks != ""
}

func (l *lockCheck) summary(t target) (fact awaitsFact) {
	if t.local != nil {
		return *l.summaries[t.local]
	}
	if t.obj != nil {
		l.pass.ImportObjectFact(t.obj, &fact)
	}
	return fact
}

// singleWrites make one call of Write. Others that are given a writer, such as io.Copy, may make many.
var singleWrites = []string{"Write", "WriteString", "Fprint", "Fprintf", "Fprintln", "Encode"}

// effect says whether the function of an inline edge awaits or writes. The chain starts with that function.
func (l *lockCheck) effect(e edge) awaitsFact {
	does := l.summary(e.target)
	does.Chain = via(e.target, does.Chain)
	if e.arg >= 0 && e.obj != nil && isRota(pathOf(e.obj)) {
		does.Awaits = mayAwait(funcName(e.obj), e.obj.Signature())
	}
	if e.arg >= 0 || !e.call.opaque {
		return does
	}
	if e.obj == nil {
		sig, ok := as[*types.Signature](l.info.TypeOf(e.expr))
		return awaitsFact{Awaits: ok && mayAwait("", sig), Chain: []string{types.ExprString(e.expr)}}
	}
	does.Awaits = mayAwait(funcName(e.obj), e.obj.Signature())
	writesOnce := slices.Contains(singleWrites, e.obj.Name())
	does.Writes = writesOnce && e.recv != nil && isResponse(l.info.TypeOf(e.recv))
	for _, stream := range l.streams(e.call) {
		from := l.callOf(stream)
		switch t := l.info.TypeOf(stream); {
		case isResponse(t) && writesOnce:
			does.Writes = true
		case isHandle(t), isType(t, "io.Reader", "io.Writer") && from != nil && from.obj != nil && isRota(pathOf(from.obj)):
			does.Awaits = true
		}
	}
	return does
}
