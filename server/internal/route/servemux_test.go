package route

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

var wildcardNames = [...]string{"w0", "w1", "w2", "rest"}

// answer is everything that a client or a handler can see of a routing decision.
type answer struct {
	outcome                  Outcome
	pattern, allow, location string
	values                   [len(wildcardNames)]string
}

func oneOf(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func randomPattern(rng *rand.Rand) string {
	var path string
	for i := range rng.IntN(4) {
		wildcard := "{" + wildcardNames[i] + "}"
		path += "/" + oneOf(rng, "a", "a", "a", "b", "b", wildcard, wildcard, wildcard, "%61", "a%2Fb", "%2F", "..")
	}
	return oneOf(rng, "", "", "GET ", "GET ", "HEAD ", "POST ") + oneOf(rng, "", "", "", "h.test") +
		path + oneOf(rng, "", "", "/", "/{$}", "/{rest...}")
}

func randomPath(rng *rand.Rand) string {
	var path string
	for range rng.IntN(4) {
		if rng.IntN(5) == 0 {
			path += "/" + oneOf(rng, "", ".", "..", ".a", "%61", "a%2Fb", "%2f", "%2e%2e", "x%20y")
		} else {
			path += "/" + oneOf(rng, "a", "a", "b", "c")
		}
	}
	if path == "" {
		return "/"
	}
	return path + oneOf(rng, "", "", "/")
}

// handle reports whether mux took the pattern, whose handler fills in *seen.
func handle(mux *http.ServeMux, pattern string, seen *answer) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux.HandleFunc(pattern, func(_ http.ResponseWriter, r *http.Request) {
		seen.pattern = r.Pattern
		for i, name := range wildcardNames {
			seen.values[i] = r.PathValue(name)
		}
	})
	return true
}

func TestAgreesWithServeMux(t *testing.T) {
	outcomes := map[int]Outcome{200: Found, 404: NotFound, 405: MethodNotAllowed, 307: Redirect}
	rng := rand.New(rand.NewPCG(5, 6))
	var counts [Redirect + 1]int
	var m Match[string]
	for range 1000 {
		var (
			table    Table[string]
			mux      http.ServeMux
			want     answer
			patterns []string
		)
		for range 1 + rng.IntN(16) {
			p := randomPattern(rng)
			err := table.Add(p, p)
			if ok := handle(&mux, p, &want); ok != (err == nil) {
				t.Fatalf("%q after %q: got %v, but ServeMux accepted: %v", p, patterns, err, ok)
			} else if ok {
				patterns = append(patterns, p)
			}
		}
		for range 60 {
			method, path := oneOf(rng, "GET", "GET", "HEAD", "POST", "PUT"), randomPath(rng)
			host := oneOf(rng, "h.test", "h.test:80", "other.test", "")
			if !strings.Contains(path, "//") && host != "h.test:80" && rng.IntN(10) == 0 {
				method = http.MethodConnect
			}
			u, err := url.ParseRequestURI(fmt.Sprintf("http://%s%s", host, path))
			if err != nil {
				t.Fatal(err)
			}
			want = answer{}
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, &http.Request{Method: method, Host: host, URL: u})
			want.outcome, want.allow, want.location = outcomes[w.Code], w.Header().Get("Allow"), w.Header().Get("Location")

			got := answer{outcome: table.Find(&m, []byte(method), []byte(host), []byte(path))}
			hidesSegments := hasEscapedSlashOrDot([]byte(path)) || method == http.MethodConnect && !isClean([]byte(path))
			if got.outcome == Ambiguous && want.outcome == Found && hidesSegments {
				continue
			}
			got.pattern, got.allow, got.location = m.Pattern, m.Allow, m.Location
			for i, name := range wildcardNames {
				got.values[i] = m.Value(name, []byte(path))
			}
			// ServeMux re-encodes escapes in a redirect, and gives "//" for CONNECT /..
			if strings.Contains(path, "%") || method == http.MethodConnect && strings.Contains(path, ".") {
				got.location, want.location = "", ""
			}
			if got != want || m.Handler != m.Pattern {
				t.Fatalf("%s %s%s in %q\ngot  %+v\nwant %+v", method, host, path, patterns, got, want)
			}
			counts[got.outcome]++
		}
	}
	for outcome, n := range counts {
		if n < 1000 {
			t.Errorf("outcome %d came up only %d times", outcome, n)
		}
	}
}
