package vet

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

var programAnalyzer = &analysis.Analyzer{
	Name:       "loopcode",
	Doc:        "find the functions of a package, their calls, and which of them run on a loop",
	Run:        buildProgram,
	ResultType: reflect.TypeFor[*program](),
	FactTypes:  []analysis.Fact{new(runsFact)},
}

// program is one package as the checks see it. They run in parallel, and only read it.
type program struct {
	info      *types.Info
	functions []*function
	byObject  map[*types.Func]*function
	byLiteral map[*ast.FuncLit]*function
	calls     map[*ast.CallExpr]*call
	values    map[*types.Var][]ast.Expr // all that is assigned to a variable or field; nil stands for an unknown value
	fields    []edge                    // functions that are put in the fields of Rota's structs
	ignores   ignores
}

// function is a declared function or a literal.
type function struct {
	node   ast.Node
	body   *ast.BlockStmt
	obj    *types.Func // nil for a literal
	parent *function   // the function around a literal
	sig    *types.Signature
	params []*types.Var // the receiver comes first
	calls  []*call      // without those of its literals, which are functions of their own
	edges  []edge

	runs    []mode // how it runs each parameter
	uses    []mode // how this package runs it
	onLoop  bool   // findings are reported in it
	handler bool   // Rota calls it, so its receiver and parameters outlive the call
	lent    bool   // the bytes that it is given are borrowed
}

// target is what an expression of function type stands for. Either field may be nil.
type target struct {
	local *function
	obj   *types.Func
	recv  ast.Expr
}

type call struct {
	*ast.CallExpr
	target
	args          []ast.Expr // the receiver comes first
	isGo, isDefer bool
	opaque        bool // there is no summary of the callee's body
}

// param returns which of n parameters takes argument i, as the last may be variadic.
func param(i, n int) int { return min(i, n-1) }

// isOpaque reports whether the bodies of a package go unread. The standard library is in no module.
func isOpaque(path, module string) bool {
	return isRota(path) || (module == "" || module == "std") && path != "command-line-arguments"
}

// isLibrary reports whether the package is a dependency, rather than the user's own code.
func isLibrary(pass *analysis.Pass) bool { return pass.Module != nil && pass.Module.Version != "" }

func moduleOf(pass *analysis.Pass) string {
	if pass.Module == nil {
		return ""
	}
	return pass.Module.Path
}

func buildProgram(pass *analysis.Pass) (any, error) {
	p := &program{
		info:      pass.TypesInfo,
		byObject:  map[*types.Func]*function{},
		byLiteral: map[*ast.FuncLit]*function{},
		calls:     map[*ast.CallExpr]*call{},
		values:    map[*types.Var][]ast.Expr{},
		ignores:   ignores{fset: pass.Fset, lines: map[line]bool{}},
	}
	if isOpaque(pass.Pkg.Path(), moduleOf(pass)) || isLibrary(pass) && loggerName.MatchString(pass.Pkg.Name()) {
		return p, nil
	}
	files := slices.DeleteFunc(slices.Clone(pass.Files), func(file *ast.File) bool {
		return strings.HasSuffix(pass.Fset.File(file.Pos()).Name(), "_test.go") // tests block on purpose
	})
	for _, file := range files {
		if err := p.ignores.read(pass, file); err != nil {
			return nil, err
		}
		p.collect(file, nil)
	}
	for _, c := range p.calls {
		c.target = p.resolve(c.Fun)
		c.args = c.Args
		if c.recv != nil {
			c.args = append([]ast.Expr{c.recv}, c.Args...)
		}
		c.opaque = c.local == nil && (c.obj == nil || !pass.ImportObjectFact(c.obj, new(runsFact)))
	}
	p.link(pass, files)
	p.findLoopCode(files)
	return p, nil
}

// collect notes the functions, calls and assignments under root, which belong to f.
func (p *program) collect(root ast.Node, f *function) {
	note := func(e *ast.CallExpr) *call {
		if p.calls[e] == nil {
			p.calls[e] = &call{CallExpr: e}
			if f != nil {
				f.calls = append(f.calls, p.calls[e])
			}
		}
		return p.calls[e]
	}
	ast.Inspect(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if obj, ok := p.info.Defs[n.Name].(*types.Func); ok && n.Body != nil {
				p.byObject[obj] = p.add(&function{node: n, body: n.Body, obj: obj, sig: obj.Signature()})
			}
			return false
		case *ast.FuncLit:
			p.collect(n.Type, nil) // an array's length can be a call
			sig, _ := as[*types.Signature](p.info.TypeOf(n))
			p.byLiteral[n] = p.add(&function{node: n, body: n.Body, parent: f, sig: sig})
			return false
		case *ast.GoStmt:
			note(n.Call).isGo = true
		case *ast.DeferStmt:
			note(n.Call).isDefer = true
		case *ast.CallExpr:
			note(n)
		default:
			assignments(n, func(to, value ast.Expr, _ int) {
				if v := variable(p.info, to); v != nil {
					p.values[v] = append(p.values[v], value)
				}
			})
		}
		return true
	})
}

func (p *program) add(f *function) *function {
	if recv := f.sig.Recv(); recv != nil {
		f.params = append(f.params, recv)
	}
	f.params = slices.AppendSeq(f.params, f.sig.Params().Variables())
	f.runs = make([]mode, len(f.params))
	for _, v := range f.params {
		p.values[v] = append(p.values[v], nil)
	}
	p.functions = append(p.functions, f)
	p.collect(f.body, f)
	return f
}

// assignments calls visit for each value that n assigns, or gives to a key. If value has several results, result says which.
func assignments(n ast.Node, visit func(to, value ast.Expr, result int)) {
	var left, right []ast.Expr
	switch n := n.(type) {
	case *ast.AssignStmt:
		left, right = n.Lhs, n.Rhs
	case *ast.ValueSpec:
		for _, name := range n.Names {
			left = append(left, name)
		}
		right = n.Values
	case *ast.KeyValueExpr:
		left, right = []ast.Expr{n.Key}, []ast.Expr{n.Value}
	}
	for i, to := range left {
		if len(left) == len(right) {
			visit(to, right[i], 0)
		} else if len(right) == 1 {
			visit(to, right[0], i)
		}
	}
}

// origin looks through conversions, and through variables and fields that are assigned once.
func (p *program) origin(e ast.Expr) ast.Expr {
	const maxSteps = 8 // variables can be assigned to each other
	for range maxSteps {
		e = ast.Unparen(e)
		if c, ok := e.(*ast.CallExpr); ok && p.info.Types[c.Fun].IsType() {
			e = c.Args[0]
		} else if values := p.values[variable(p.info, e)]; len(values) == 1 && values[0] != nil {
			e = values[0]
		} else {
			break
		}
	}
	return e
}

// resolve finds the function that e stands for.
func (p *program) resolve(e ast.Expr) (t target) {
	var name *ast.Ident
	switch e := p.origin(e).(type) {
	case *ast.FuncLit:
		return target{local: p.byLiteral[e]}
	case *ast.IndexExpr:
		return p.resolveGeneric(e.X)
	case *ast.IndexListExpr:
		return p.resolveGeneric(e.X)
	case *ast.Ident:
		name = e
	case *ast.SelectorExpr:
		name = e.Sel
		if selection := p.info.Selections[e]; selection != nil && selection.Kind() == types.MethodVal {
			t.recv = e.X
		}
	}
	if obj, ok := p.info.Uses[name].(*types.Func); ok {
		t.obj, t.local = obj.Origin(), p.byObject[obj.Origin()]
	}
	return t
}

func (p *program) resolveGeneric(e ast.Expr) target {
	if !is[*types.Signature](p.info.TypeOf(e)) {
		return target{} // an element of a map or slice
	}
	return p.resolve(e)
}

// callOf returns the call that gave e its value, or nil.
func (p *program) callOf(e ast.Expr) *call {
	c, _ := p.origin(e).(*ast.CallExpr)
	return p.calls[c]
}

// unwrap looks through the constructors of readers and writers, for the stream that e uses.
func (p *program) unwrap(e ast.Expr) ast.Expr {
	const maxLayers = 4
	for range maxLayers {
		c := p.callOf(e)
		if c == nil || !c.opaque || c.obj == nil || !isWrapper(c.obj) || len(c.Args) == 0 {
			break
		}
		e = c.Args[0]
	}
	return p.origin(e)
}

// streams returns what c may read or write, if it is a call such as io.Copy or a decoder's Decode.
func (p *program) streams(c *call) (all []ast.Expr) {
	if !c.opaque || c.obj == nil || isWrapper(c.obj) || c.obj.Name() == "Close" {
		return nil
	}
	if !anyOf(c.obj.Signature().Results(), isError) && funcName(c.obj) != "bufio.Scanner.Scan" || c.obj.Name() == "Err" {
		return nil
	}
	if c.recv != nil && (types.IsInterface(p.info.TypeOf(c.recv)) || p.unwrap(c.recv) != p.origin(c.recv)) {
		all = append(all, p.unwrap(c.recv))
	}
	for i, arg := range c.Args {
		params := c.obj.Signature().Params()
		if params.Len() > 0 && strings.HasPrefix(typeName(params.At(param(i, params.Len())).Type()), "io.") {
			all = append(all, p.unwrap(arg))
		}
	}
	return all
}

// via puts the name of t in front of a chain of calls. A literal has no name to show.
func via(t target, chain []string) []string {
	if t.obj == nil {
		return chain
	}
	return append([]string{shortName(t.obj)}, chain...)
}

func joinChain(chain []string) string { return strings.Join(chain, " -> ") }
