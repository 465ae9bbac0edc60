package vet

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// Clients of databases and other services reach the network through interfaces and function values, which
// cannot be followed. They are known by their shape: a library that dials, and a method that takes a context and can fail.

// dialsFact marks a package of a library that opens connections, itself or through others of its module.
type dialsFact struct{ Module string }

// clientFact marks an exported type of such a package. Unlike a package's fact, it is passed on to indirect importers.
type clientFact struct{}

func (*dialsFact) AFact()  {}
func (*clientFact) AFact() {}

// loggerName matches the names of logging libraries. Some write to files, but logging is not a finding.
var loggerName = regexp.MustCompile(`log$|^(log|zap|lumberjack)`)

func exportClientFacts(pass *analysis.Pass) {
	if !isLibrary(pass) || !dials(pass) {
		return
	}
	pass.ExportPackageFact(&dialsFact{pass.Module.Path})
	for _, name := range pass.Pkg.Scope().Names() {
		if obj, ok := pass.Pkg.Scope().Lookup(name).(*types.TypeName); ok && !obj.IsAlias() {
			pass.ExportObjectFact(obj, new(clientFact))
		}
	}
}

func dials(pass *analysis.Pass) bool {
	for _, imported := range pass.Pkg.Imports() {
		if fact := new(dialsFact); pass.ImportPackageFact(imported, fact) && fact.Module == pass.Module.Path {
			return true
		}
	}
	for _, obj := range pass.TypesInfo.Uses {
		if path := pathOf(obj); (path == "net" || path == "crypto/tls") && strings.HasPrefix(obj.Name(), "Dial") {
			return true
		}
	}
	return false
}

// isRemoteCall reports whether c calls such a method, or an interface that is declared in a client's terms, as gRPC and sqlc generate.
func isRemoteCall(pass *analysis.Pass, c *call) bool {
	if c.obj == nil || c.recv == nil {
		return false
	}
	sig, recv := c.obj.Signature(), pass.TypesInfo.TypeOf(c.recv)
	isClientType := func(t types.Type) bool {
		if slice, ok := t.(*types.Slice); ok {
			t = slice.Elem()
		}
		obj := named(t)
		return obj != nil && (pathOf(obj) == "database/sql" || pass.ImportObjectFact(obj, new(clientFact)))
	}
	onlyQueues := strings.Contains(typeName(recv), ".Pipeline") && c.obj.Name() != "Exec"
	if onlyQueues || !startsWith(sig.Params(), isContext) || !anyOf(sig.Results(), canFail) {
		return false
	}
	if isClientType(sig.Recv().Type()) {
		return true
	}
	return types.IsInterface(recv) && (anyOf(sig.Params(), isClientType) || anyOf(sig.Results(), isClientType))
}

// canFail reports whether t is an error, or a result that gives its error later.
func canFail(t types.Type) bool {
	return isError(t) || !isContext(t) && slices.ContainsFunc([]string{"Err", "Scan"}, func(name string) bool {
		method, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
		return method != nil
	})
}
