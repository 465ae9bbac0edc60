package route

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// tableOf registers each pattern as its own handler.
func tableOf(t testing.TB, patterns ...string) *Table[string] {
	t.Helper()
	table := new(Table[string])
	for _, p := range patterns {
		if err := table.Add(p, p); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

var site = []string{
	"/", "GET /{$}", "GET /plaintext", "GET /json", "GET /db", "GET /healthz", "POST /login", "GET /static/",
	"GET /users", "GET /users/{id}", "PUT /users/{id}", "GET /users/{id}/posts/{post}", "GET /files/{path...}",
}

func TestCornersThatDifferFromServeMux(t *testing.T) {
	table := tableOf(t, " get\t/x ", "Example.COM/x", "::1/x", "/{$}", "/{a}/{b}/")
	var m Match[string]
	for _, c := range []struct {
		method, host, path string
		outcome            Outcome
		detail             string
	}{
		{"GET", "other", "/x", Found, "GET\t/x"},
		{"POST", "other", "/x", MethodNotAllowed, "GET, HEAD"},
		{"POST", "eXample.com:8080", "/x", Found, "example.com/x"},
		{"POST", "[::1]:80", "/x", Found, "::1/x"},
		{"GET", "", "", Found, "/{$}"},
		{"CONNECT", "a:443", "", NotFound, ""},
		{"OPTIONS", "", "*", NotFound, ""},
		{"GET", "", "/a%2Fb/c", Redirect, "/a%2Fb/c/"},
		{"GET", "", "/./a%20b", Redirect, "/a%20b"},
		{"GET", "", "//example.org/..//example.org", Redirect, "/example.org"},
		{"GET", "", `/\example.org/a`, Redirect, "/%5Cexample.org/a/"},
		{"GET", "", "/./\t/example.org", Redirect, "/%09/example.org/"},
		{"CONNECT", "", "//example.org", Redirect, "/example.org/"},
	} {
		got := table.Find(&m, []byte(c.method), []byte(c.host), []byte(c.path))
		if detail := m.Pattern + m.Allow + m.Location; got != c.outcome || detail != c.detail {
			t.Errorf("%+v: got %d, %q", c, got, detail)
		}
	}
}

func TestRefusedPatternsAreNamed(t *testing.T) {
	table := tableOf(t, "GET /a/{x}", "example.com/")
	for pattern, want := range map[string]string{
		" ":            `pattern "" is empty`,
		"a":            `"a"`,
		"/{":           `"/{"`,
		"/a b":         `"/a b"`,
		"/a//b":        `"/a//b" has an empty path segment`,
		"GET PUT /a":   `"GET PUT /a" has more than a method`,
		"GET /a/../b":  `"GET /a/../b"`,
		"get /{y}/b":   `pattern "GET /{y}/b" conflicts with pattern "GET /a/{x}":`,
		"EXAMPLE.com/": `pattern "example.com/" conflicts with pattern "example.com/":`,
	} {
		if err := table.Add(pattern, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Add(%q) = %v, want it to say %s", pattern, err, want)
		}
	}
}

func TestValuesOutliveTheBuffer(t *testing.T) {
	var m Match[string]
	path := []byte("/id/100%/a%2Fb/c")
	tableOf(t, "/id/{id}/{rest...}").Find(&m, []byte("GET"), nil, path)
	moved := []byte(string(path))
	clear(path)
	id, rest, missing := m.Value("id", moved), m.Value("rest", moved), m.Value("missing", moved)
	clear(moved)
	if id != "100%" || rest != "a/b/c" || missing != "" {
		t.Errorf("got %q, %q and %q", id, rest, missing)
	}
}

func TestLargeTableFromManyGoroutines(t *testing.T) {
	var paths []string
	for i := range 500 {
		paths = append(paths, fmt.Sprintf("/api/v1/%d/settings", i))
	}
	table := tableOf(t, paths...)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			var m Match[string]
			for _, path := range paths {
				for _, sent := range []string{path, strings.Replace(path, "a", "%61", 1)} {
					if table.Find(&m, []byte("GET"), nil, []byte(sent)); m.Handler != path {
						t.Errorf("%s went to %q", sent, m.Handler)
					}
				}
			}
		})
	}
	wg.Wait()
}

func TestFoundDoesNotAllocate(t *testing.T) {
	table := tableOf(t, append([]string{"example.com/only"}, site...)...)
	var m Match[string]
	for _, p := range []string{"", "/", "/plaintext", "/only", "/users/7/posts/a%20b", "/files/a/b", "/static/", "/.well-known/..x"} {
		method, host, path := []byte("HEAD"), []byte("Example.com:80"), []byte(p)
		allocs := testing.AllocsPerRun(20, func() {
			if table.Find(&m, method, host, path) != Found {
				t.Fatalf("%q not found", p)
			}
		})
		if allocs != 0 {
			t.Errorf("%q: %v allocations", p, allocs)
		}
	}
}

func BenchmarkFind(b *testing.B) {
	table := tableOf(b, site...)
	for _, c := range []struct{ name, path string }{
		{"literal", "/plaintext"}, {"wildcards", "/users/1234/posts/56"}, {"subtree", "/static/css/site.css"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var m Match[string]
			method, host, path := []byte("GET"), []byte("localhost:8080"), []byte(c.path)
			b.ReportAllocs()
			for b.Loop() {
				if table.Find(&m, method, host, path) != Found {
					b.Fatal("not found")
				}
			}
		})
	}
}
