package vet

import (
	"go/types"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// implementations returns the methods that a call of t may reach, if t is a method of an interface in the user's module.
// It looks in this package and in those of the module that it imports, and at what this package assigns to the
// receiver, which may be of any package, as an http.Client is. t itself comes first.
func (p *program) implementations(pass *analysis.Pass, t target) []target {
	all := []target{t}
	iface := p.ownInterface(pass, t)
	if iface == nil {
		return all
	}
	for _, pkg := range append([]*types.Package{pass.Pkg}, pass.Pkg.Imports()...) {
		if !inModule(pass, pkg) {
			continue
		}
		for _, name := range pkg.Scope().Names() {
			obj, ok := pkg.Scope().Lookup(name).(*types.TypeName)
			if !ok || types.IsInterface(obj.Type()) || !types.Implements(types.NewPointer(obj.Type()), iface) {
				continue
			}
			all = append(all, p.methodOf(obj.Type(), t.obj))
		}
	}
	for _, value := range p.values[variable(p.info, t.recv)] {
		if from := p.info.TypeOf(value); named(from) != nil && !types.IsInterface(from) {
			all = append(all, p.methodOf(from, t.obj))
		}
	}
	return all
}

// methodOf returns the method of t that implements an interface's method.
func (p *program) methodOf(t types.Type, abstract *types.Func) target {
	found, _, _ := types.LookupFieldOrMethod(t, true, abstract.Pkg(), abstract.Name())
	if method, ok := found.(*types.Func); ok {
		return target{local: p.byObject[method.Origin()], obj: method.Origin()}
	}
	return target{}
}

// ownInterface returns the interface that t is a method of, if the user's module declares it.
func (p *program) ownInterface(pass *analysis.Pass, t target) *types.Interface {
	if t.obj == nil || t.recv == nil || isLibrary(pass) || !inModule(pass, t.obj.Pkg()) {
		return nil
	}
	iface, _ := as[*types.Interface](p.info.TypeOf(t.recv))
	return iface
}

func inModule(pass *analysis.Pass, pkg *types.Package) bool {
	return pkg == pass.Pkg || pkg != nil && strings.HasPrefix(pkg.Path()+"/", moduleOf(pass)+"/") && !isRota(pkg.Path())
}
