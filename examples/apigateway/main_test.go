package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/server/servertest"
)

func TestGateway(t *testing.T) {
	var together sync.WaitGroup
	together.Add(3)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("user") {
		case "a&b":
			together.Done()
			together.Wait() // so calls made in turn would never end
		case "broken":
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintf(w, "%q", r.Method+" "+r.RequestURI)
	}))
	defer upstream.Close()
	mux, err := routes(upstream.URL, []string{"one", "two", ""}, ratelimit.Config{Name: "keys", Rate: 3, Per: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	site := servertest.HTTP(t, mux)
	for _, c := range []struct {
		method, path, key string
		status            int
		body              string
	}{
		{"GET", "/api/overview/a&b", "one", 200, `{"alerts":"GET /alerts?user=a%26b","orders":"GET /orders?user=a%26b","profile":"GET /profile?user=a%26b"}`},
		{"GET", "/api/overview/broken", "one", 502, "Bad Gateway"},
		{"DELETE", "/api/orders/1?x=y", "one", 200, `"DELETE /orders/1?x=y"`},
		{"GET", "/api/orders", "one", 429, "too many"},
		{"GET", "/api/orders", "two", 200, `"GET /orders"`},
		{"GET", "/api/orders", "three", 401, "X-API-Key"},
		{"GET", "/api/orders", "", 401, "X-API-Key"},
		{"OPTIONS", "/api/overview/7", "", 204, ""},
		{"GET", "/", "", 200, "<title>API gateway"},
		{"GET", "/settings/profile", "", 200, "<title>API gateway"},
		{"GET", "/main.go", "", 404, "Not Found"},
	} {
		request, err := http.NewRequest(c.method, site.URL+c.path, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header = http.Header{"X-Api-Key": {c.key}, "Origin": {"https://app.test"}, "Access-Control-Request-Method": {"GET"}}
		response, err := site.Client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		allowed := response.Header.Get("Access-Control-Allow-Origin") == "*"
		if err != nil || response.StatusCode != c.status || !strings.Contains(string(body), c.body) || allowed != strings.HasPrefix(c.path, "/api/") {
			t.Errorf("%v: got %d %q (%v), %v", c, response.StatusCode, body, err, response.Header)
		}
	}
}

func TestItIsUnderAHundredLines(t *testing.T) {
	source, err := os.ReadFile("main.go")
	if lines := strings.Count(string(source), "\n"); err != nil || lines >= 100 {
		t.Errorf("it has %d lines (%v)", lines, err)
	}
}
