package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestEveryFileIsServedWithItsTypeAndThePolicy(t *testing.T) {
	names, err := fs.Glob(assets, "assets/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range append(names, "") {
		w := get("/" + name)
		header := w.Header()
		if w.Code != http.StatusOK || w.Body.Len() == 0 || header.Get("Content-Type") == "" || header.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("/%s got %d with %v", name, w.Code, header)
		}
		if got := header.Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("/%s has the policy %q", name, got)
		}
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, path := range []string{"/missing", "/assets", "/assets/", "/assets/missing.js", "/assets/..%2Fdashboard.go", "/assets/%2E"} {
		if got := get(path).Code; got != http.StatusNotFound {
			t.Errorf("%s got %d", path, got)
		}
	}
}
