package rota

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/rota/rota"
	// givenFile declares what the manual's fragments take for granted, and has all their imports.
	givenFile = "testdata/given.go"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func pages() []string {
	all, _ := filepath.Glob("docs/*.md") // the pattern is valid
	return append(all, "README.md")
}

// compiler checks code against the packages as go build makes them.
type compiler struct {
	files    *token.FileSet
	importer types.Importer
	given    string
	imports  string
}

func newCompiler(t *testing.T) *compiler {
	c := &compiler{files: token.NewFileSet(), given: read(t, givenFile)}
	c.imports = regexp.MustCompile(`(?s)import \(.*?\)`).FindString(c.given)
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	for _, path := range regexp.MustCompile(`"(.*)"`).FindAllStringSubmatch(c.imports, -1) {
		args = append(args, path[1])
	}
	exports := map[string]string{}
	for line := range strings.Lines(goCommand(t, args...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("%s does not import it", givenFile)
		}
		return os.Open(exports[path])
	})
	return c
}

// check takes a whole program, functions, or statements. Only a program must use all that it declares.
func (c *compiler) check(place, code string) error {
	sources, whole := []string{"//line " + place + "\n" + code}, strings.HasPrefix(code, "package ")
	if !whole && !strings.HasPrefix(code, "func ") {
		sources[0] = "func _() error {\n" + sources[0] + "panic(0)\n}"
	}
	if !whole {
		sources = []string{"package given\n" + c.imports + "\n" + sources[0], c.given}
	}
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(c.files, givenFile, source, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var problems []error
	cfg := types.Config{Importer: c.importer, Error: func(err error) {
		if unused := strings.Contains(err.Error(), " and not used"); whole || !unused {
			problems = append(problems, err)
		}
	}}
	_, _ = cfg.Check("manual", c.files, files, nil) // Error has heard of each
	return errors.Join(problems...)
}

// ordersExample returns the files of the service that Getting started shows, by path. It is a
// module of its own, so its own tests compile it.
func ordersExample(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, name := range []string{"prices/main.go", "store.go", "orders.go", "main.go"} {
		path := "examples/orders/" + name
		sources[path] = read(t, path)
	}
	return sources
}

func TestGettingStartedShowsTheOrdersExampleAsItIs(t *testing.T) {
	page := read(t, "docs/getting-started.md")
	for path, source := range ordersExample(t) {
		if !strings.Contains(page, "```go\n"+source+"```") {
			t.Errorf("the page's copy of %s differs from the file", path)
		}
	}
}

func TestCodeInTheManualCompiles(t *testing.T) {
	c, blocks := newCompiler(t), 0
	compiledElsewhere := slices.Collect(maps.Values(ordersExample(t)))
	for _, page := range pages() {
		text := read(t, page)
		for _, at := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			code := text[at[2]:at[3]]
			if slices.Contains(compiledElsewhere, code) {
				continue
			}
			blocks++
			if err := c.check(fmt.Sprint(filepath.Base(page), ":", strings.Count(text[:at[2]], "\n")+1), code); err != nil {
				t.Error(err)
			}
		}
	}
	if blocks == 0 || c.check("wrong:1", "srv.HTTP(8080, mux)\n") == nil {
		t.Error("nothing was checked")
	}
}

func TestSettingsPageNamesEverySetting(t *testing.T) {
	c, text := newCompiler(t), read(t, "docs/settings.md")
	for path, names := range map[string][]string{
		"server": {"Config", "TopicsConfig", "TCPHandler"}, "server/websocket": {"Handler"}, "server/gnetcompat": {"Config"},
		"cluster": {"Supervision", "ChannelConfig"}, "reactor": {"Config"}, "scheduler": {"Config", "PoolConfig"},
		"semaphore": {"Config", "KeyedConfig"}, "ratelimit": {"Config", "KeyedConfig"}, "backpressure": {"Watermarks"}, "observe": {"Config"},
	} {
		pkg, err := c.importer.Import(module + "/" + path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			for field := range pkg.Scope().Lookup(name).Type().Underlying().(*types.Struct).Fields() {
				_, isHandler := field.Type().(*types.Signature)
				if field.Exported() && !isHandler && !regexp.MustCompile("[`.]"+field.Name()+"[`.]").MatchString(text) {
					t.Errorf("%s.%s.%s is missing", pkg.Name(), name, field.Name())
				}
			}
		}
	}
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	anchors := func(page string) (all []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(read(t, page), -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			all = append(all, strings.ReplaceAll(words, " ", "-"))
		}
		return all
	}
	for _, page := range pages() {
		if page != "README.md" && !strings.Contains(read(t, "README.md"), "("+filepath.ToSlash(page)+")") {
			t.Errorf("the README does not list %s", page)
		}
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(read(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(target), link[2]) {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}
