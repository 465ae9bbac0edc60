package vet

import (
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// wantComment gives the pattern of the one finding that its line must have.
var wantComment = regexp.MustCompile(`want "(.*)"`)

func TestFindingsAreThoseThatTheProgramsExpect(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.go")
	if err != nil || len(files) == 0 {
		t.Fatal("no test programs", err)
	}
	// The examples and the demo expect none.
	patterns := []string{rotaModule + "examples/...", rotaModule + "cmd/rota/internal/demo"}
	wanted := map[line]*regexp.Regexp{}
	for _, file := range files {
		patterns = append(patterns, "./"+filepath.ToSlash(filepath.Dir(file)))
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		path, _ := filepath.Abs(file)
		for i, text := range strings.Split(string(source), "\n") {
			if match := wantComment.FindStringSubmatch(text); match != nil {
				wanted[line{path, i + 1}] = regexp.MustCompile(match[1])
			}
		}
	}
	findings, err := Run(t.Context(), ".", nil, patterns)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range findings {
		at := line{f.Position.Filename, f.Position.Line}
		if want := wanted[at]; want == nil || !want.MatchString(f.Message) {
			t.Errorf("%s: unexpected: %s", f.Position, f.Message)
		} else {
			delete(wanted, at)
		}
	}
	for at, want := range wanted {
		t.Errorf("%s:%d: missing: %s", at.file, at.number, want)
	}
}

func TestNamesOfTheAPIExist(t *testing.T) {
	names := slices.Concat(slices.Collect(maps.Keys(handleTypes)), []string{messageType}, connTypes, callbacksOffLoop, callbacksOnLoop,
		lendingCallees, lendingMethods, awaitingMethods, promptMethods, joiningMethods, blockingMethods)
	roots, err := load(packages.Config{Context: t.Context()}, []string{rotaModule + "server/...", rotaModule + "redis", rotaModule + "client"})
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range packages.Postorder(roots) {
		prefix := strings.TrimPrefix(pkg.PkgPath, rotaModule) + "."
		names = slices.DeleteFunc(names, func(name string) bool {
			rest, inPackage := strings.CutPrefix(name, prefix)
			owner, member, isMember := strings.Cut(rest, ".")
			obj := pkg.Types.Scope().Lookup(owner)
			if inPackage && obj != nil && isMember {
				obj, _, _ = types.LookupFieldOrMethod(obj.Type(), true, pkg.Types, member)
			}
			return inPackage && obj != nil
		})
	}
	if len(names) > 0 {
		t.Errorf("api.go names what does not exist: %s", names)
	}
}
