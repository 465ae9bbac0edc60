package vet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"
)

// Finding is one mistake, with its fix in the message.
type Finding struct {
	Position token.Position
	Message  string
}

// Run checks the packages that match patterns, as the go command finds them from dir, and returns the findings in order.
func Run(ctx context.Context, dir string, buildFlags, patterns []string) ([]Finding, error) {
	roots, err := load(packages.Config{Context: ctx, Dir: dir, BuildFlags: buildFlags}, patterns)
	if err != nil {
		return nil, err
	}
	graph, err := checker.Analyze(Analyzers(), roots, nil)
	if err != nil {
		return nil, err
	}
	for action := range graph.All() {
		if action.Err != nil {
			return nil, fmt.Errorf("%s: %w", action.Package.PkgPath, action.Err)
		}
	}
	var findings []Finding
	for _, action := range graph.Roots {
		for _, d := range action.Diagnostics {
			findings = append(findings, Finding{action.Package.Fset.Position(d.Pos), d.Message})
		}
	}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Position.Filename, b.Position.Filename), a.Position.Offset-b.Position.Offset, cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(findings), nil
}

// load type-checks the packages and all that they import. It drops the bodies that no check reads, which saves most of the time.
func load(cfg packages.Config, patterns []string) ([]*packages.Package, error) {
	cfg.Mode = packages.NeedName | packages.NeedCompiledGoFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule
	roots, err := packages.Load(&cfg, patterns...)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	if err := loadErrors(roots); err != nil {
		return nil, fmt.Errorf("cannot load the packages:\n%w", err)
	}
	unread := map[string]bool{}
	for pkg := range packages.Postorder(roots) {
		for _, file := range pkg.CompiledGoFiles {
			unread[file] = isUnread(pkg)
		}
	}
	cfg.Mode |= packages.LoadAllSyntax
	cfg.ParseFile = func(fset *token.FileSet, name string, source []byte) (*ast.File, error) {
		if !unread[name] {
			return parser.ParseFile(fset, name, source, parser.ParseComments|parser.SkipObjectResolution)
		}
		file, err := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok {
				fn.Body = nil
			}
		}
		return file, err
	}
	if roots, err = packages.Load(&cfg, patterns...); err != nil {
		return nil, err
	}
	for pkg := range packages.Postorder(roots) {
		if isUnread(pkg) {
			pkg.Errors, pkg.TypeErrors = nil, nil // about the missing bodies, and the imports that only they used
		}
		pkg.IllTyped = len(pkg.Errors) > 0
	}
	if err := loadErrors(roots); err != nil {
		return nil, fmt.Errorf("cannot check code that does not compile:\n%w", err)
	}
	return roots, nil
}

func isUnread(pkg *packages.Package) bool {
	if pkg.Module == nil {
		return isOpaque(pkg.PkgPath, "")
	}
	return isOpaque(pkg.PkgPath, pkg.Module.Path)
}

func loadErrors(roots []*packages.Package) error {
	var all []error
	for pkg := range packages.Postorder(roots) {
		for _, err := range pkg.Errors {
			all = append(all, errors.New(strings.TrimPrefix(err.Error(), "-: ")))
		}
	}
	return errors.Join(all...)
}
