package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/servertest"
)

func TestGroupPutsItsPrefixBeforeEachPath(t *testing.T) {
	describe := func(w *server.Response, r *server.Request) error {
		return w.Text(200, fmt.Sprint(r.Pattern(), ",", r.PathValue("user"), ",", w.Header().Get("Marked")))
	}
	mark := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			w.Header().Set("Marked", "marked")
			return next(w, r)
		}
	}
	mux := server.NewMux()
	api := mux.Group("/api/")
	user := api.With(mark).Group("/users/{user}")
	user.Handle("GET", describe)
	user.Handle("GET /posts", describe)
	user.Mount("/std/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path, ",", r.PathValue("user")) }))
	api.Handle("", describe)
	api.Handle("/", describe)
	api.Handle("GET 127.0.0.1/host", describe)
	mux.Group("/").Handle("/top", describe)
	mux.Group("/").Handle("GET", describe)
	site := servertest.HTTP(t, mux)
	for path, want := range map[string]string{
		"/api/users/7": "GET /api/users/{user},7,marked", "/api/users/7/posts": "GET /api/users/{user}/posts,7,marked",
		"/api/users/7/std/x": "/api/users/7/std/x,7", "/api": "/api,,", "/api/other": "/api/,,",
		"/api/host": "GET 127.0.0.1/api/host,,", "/top": "/top,,", "/": "GET /{$},,", "/posts": "Not Found\n", "/apiary": "Not Found\n",
	} {
		response, err := site.Client.Get(site.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || string(got) != want {
			t.Errorf("%s: got %q (%v), want %q", path, got, err, want)
		}
	}
}

func TestGroupRefusesAPrefixOrPathWithoutItsSlash(t *testing.T) {
	for _, c := range [][3]string{{"api", "/", `"api"`}, {"/api", "users", `"users"`}, {"/api", "GET users", `"GET users"`}} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, c[2]) {
					t.Errorf("%q: got %s", c, got)
				}
			}()
			server.NewMux().Group(c[0]).Mount(c[1], http.NotFoundHandler())
		}()
	}
}
