package vet

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
)

// named returns the declaration of t, or of what t points to, or nil.
func named(t types.Type) *types.TypeName {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if n, ok := types.Unalias(t).(*types.Named); ok {
		return n.Obj()
	}
	return nil
}

func pathOf(obj types.Object) string {
	if obj.Pkg() == nil {
		return ""
	}
	return obj.Pkg().Path()
}

// typeName returns a name such as "net/http.Client". Rota's packages go without the module's path.
func typeName(t types.Type) string {
	obj := named(t)
	if obj == nil {
		return ""
	}
	return strings.TrimPrefix(pathOf(obj), rotaModule) + "." + obj.Name()
}

func isType(t types.Type, names ...string) bool { return slices.Contains(names, typeName(t)) }

// funcName returns a name such as "time.Sleep" or "net/http.Client.Do", or "" for nil.
func funcName(fn *types.Func) string {
	if fn == nil {
		return ""
	}
	if recv := fn.Signature().Recv(); recv != nil && named(recv.Type()) != nil {
		return typeName(recv.Type()) + "." + fn.Name()
	}
	return strings.TrimPrefix(pathOf(fn), rotaModule) + "." + fn.Name()
}

// shortName is funcName as a message shows it, with the package's name in place of its path.
func shortName(fn *types.Func) string {
	if recv := fn.Signature().Recv(); recv != nil && named(recv.Type()) != nil && fn.Pkg() != nil {
		return fn.Pkg().Name() + "." + named(recv.Type()).Name() + "." + fn.Name()
	}
	if fn.Pkg() == nil {
		return fn.Name()
	}
	return fn.Pkg().Name() + "." + fn.Name()
}

// as returns the underlying type of t, if that is a T. t may be nil.
func as[T types.Type](t types.Type) (underlying T, ok bool) {
	if t != nil {
		underlying, ok = t.Underlying().(T)
	}
	return underlying, ok
}

func is[T types.Type](t types.Type) bool {
	_, ok := as[T](t)
	return ok
}

func isBytes(t types.Type) bool {
	slice, ok := as[*types.Slice](t)
	return ok && types.Identical(slice.Elem(), types.Typ[types.Byte])
}

func isError(t types.Type) bool   { return isType(t, ".error") }
func isContext(t types.Type) bool { return isType(t, "context.Context") }

func anyOf(tuple *types.Tuple, match func(types.Type) bool) bool {
	for v := range tuple.Variables() {
		if match(v.Type()) {
			return true
		}
	}
	return false
}

func startsWith(tuple *types.Tuple, match func(types.Type) bool) bool {
	return tuple.Len() > 0 && match(tuple.At(0).Type())
}

// variable returns the variable or field that e names, or nil.
func variable(info *types.Info, e ast.Expr) *types.Var {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if v, ok := info.ObjectOf(e).(*types.Var); ok {
			return v.Origin()
		}
	case *ast.SelectorExpr:
		return variable(info, e.Sel)
	}
	return nil
}

func isGlobal(v *types.Var) bool { return v.Pkg() != nil && v.Parent() == v.Pkg().Scope() }

// builtin returns the name of the built-in function that e calls, or "".
func builtin(info *types.Info, e *ast.CallExpr) string {
	if id, ok := ast.Unparen(e.Fun).(*ast.Ident); ok {
		if b, ok := info.Uses[id].(*types.Builtin); ok {
			return b.Name()
		}
	}
	return ""
}

// inspect is [ast.Inspect] that visits a function literal, but not its body.
func inspect(root ast.Node, visit func(ast.Node)) {
	ast.Inspect(root, func(n ast.Node) bool {
		if n != nil {
			visit(n)
		}
		_, isLiteral := n.(*ast.FuncLit)
		return !isLiteral
	})
}

func contains(outer, inner ast.Node) bool {
	return outer.Pos() <= inner.Pos() && inner.End() <= outer.End()
}

// refersOnlyThrough reports whether t is a struct, or points to one, in which no other field than this can refer to memory.
func refersOnlyThrough(t types.Type, field *types.Var) bool {
	if pointer, ok := as[*types.Pointer](t); ok {
		t = pointer.Elem()
	}
	s, ok := as[*types.Struct](t)
	return ok && !slices.ContainsFunc(slices.Collect(s.Fields()), func(f *types.Var) bool { return f != field && canRefer(f.Type()) })
}
