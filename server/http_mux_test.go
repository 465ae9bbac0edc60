package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/server"
)

func TestMuxRoutesByServeMuxPatterns(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		for _, pattern := range []string{"GET /items/{id}", "PUT /items/{id}", "GET /items/new", "/files/{id...}", "/{$}", "other/items/"} {
			s.handle(pattern, func(w *server.Response, r *server.Request) error {
				return w.Text(200, r.Pattern()+"="+r.PathValue("id"))
			})
		}
		c := s.dial("")
		for request, want := range map[string]string{
			"GET /items/a%2Fb":            "GET /items/{id}=a/b",
			"PUT /items/new":              "PUT /items/{id}=new",
			"GET /items/new":              "GET /items/new=",
			"POST /files/a/b":             "/files/{id...}=a/b",
			"GET http://test":             "/{$}=",
			"GET http://other:80/items/1": "other/items/=",
		} {
			c.send(httpHead(request)).want(200, want)
		}
		c.send(httpHead("GET /missing")).want(404, "Not Found\n")
		s.equal("Allow", c.send(httpHead("POST /items/1")).want(405, "Method Not Allowed\n").Header.Get("Allow"), "GET, HEAD, PUT")
		for from, to := range map[string]string{"/files?a=1": "/files/?a=1", "//items/../hello": "/hello"} {
			s.equal("Location", c.send(httpHead("GET "+from)).want(307, "").Header.Get("Location"), to)
		}
	})
}

func TestMiddlewareRunsOutermostFirstAndSeesTheRoute(t *testing.T) {
	mark := func(name string) server.Middleware {
		return func(next server.HandlerFunc) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				w.Header().Add("Trail", name+r.PathValue("id"))
				return next(w, r)
			}
		}
	}
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.onLoop(func() {
			s.mux.Use(mark("a"), mark("b"))
			group := s.mux.With(mark("d"))
			inner, sibling := group.With(mark("e")), group.With(mark("f"))
			inner.Handle("/inner/{id}", httpHello)
			sibling.Handle("/sibling", httpHello)
			s.mux.Use(mark("c"))
		})
		c := s.dial("")
		for _, test := range [][2]string{{"/inner/1", "a1 b1 c1 d1 e1"}, {"/missing/2", "a b c"}, {"/sibling", "a b c d f"}, {"/hello", "a b c"}} {
			s.equal(test[0], strings.Join(c.send(httpHead("GET " + test[0])).reply().Header["Trail"], " "), test[1])
		}
	})
}

func TestMuxMisusePanicsAndSaysWhy(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		wantPanic := func(want string, misuse func()) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					s.Errorf("the panic was %q, want %q in it", got, want)
				}
			}()
			misuse()
		}
		wantPanic("/{", func() { s.mux.Handle("/{", httpHello) })
		wantPanic("/hello", func() { s.mux.Handle("/hello", httpHello) })
		wantPanic("is nil", func() { s.mux.With().Handle("/nil", nil) })
		s.equal("status", s.do(s.client(), s.request(http.MethodGet, "/hello", nil)).StatusCode, 200)
		wantPanic("once it serves", func() { s.mux.Handle("/late", httpHello) })
		wantPanic("once it serves", func() { s.mux.Use() })
	})
}

func TestMuxDispatchesByItsOwnRoutesAfterAnotherHasServed(t *testing.T) {
	inner, empty := server.NewMux(), server.NewMux()
	inner.Use(func(server.HandlerFunc) server.HandlerFunc {
		return func(*server.Response, *server.Request) error { return server.Error(403, "") }
	})
	inner.Handle("/inner/secret", httpHello)
	retry := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			if next(w, r) == nil {
				return nil
			}
			return next(w, r)
		}
	}
	tryAnother := func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, r *server.Request) error {
			if empty.Serve(w, r) == nil {
				return nil
			}
			return next(w, r)
		}
	}
	std := server.FromHTTPMiddleware(func(next http.Handler) http.Handler { return next })
	for _, middleware := range [][]server.Middleware{{retry}, {std, retry}, {tryAnother}, {tryAnother, std}} {
		httpVirtual(t, server.Config{}, func(s *httpSite) {
			s.onLoop(func() { s.mux.Use(middleware...) })
			s.handle("/inner/", inner.Serve)
			s.handle("/own/{id}", func(w *server.Response, r *server.Request) error { return w.Text(200, r.PathValue("id")) })
			c := s.dial("")
			c.send(httpHead("GET /own/7")).want(200, "7")
			c.send(httpHead("GET /inner/secret")).want(403, "Forbidden\n")
		})
	}
}
