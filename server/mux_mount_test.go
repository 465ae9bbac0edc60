package server_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func denyAll(server.HandlerFunc) server.HandlerFunc {
	return func(*server.Response, *server.Request) error { return server.Error(http.StatusUnauthorized, "") }
}

// askAsSpelled sends target over HTTP/2 without cleaning or escaping it.
func (s *h2Site) askAsSpelled(method, host, target string) httpReply {
	s.Helper()
	request := s.request(method, "/", nil)
	request.Host, request.URL.Opaque = host, "//"+host+target
	response, err := s.client.Transport.RoundTrip(request)
	s.Must(err)
	defer response.Body.Close()
	return s.finish(httpReply{Response: response})
}

func TestNoSpellingOfAPathPassesItsPrefixsMiddleware(t *testing.T) {
	nested := http.NewServeMux()
	nested.Handle("/admin/", stdSay("secret"))
	nested.Handle("/x", stdSay("public"))
	files := http.FileServerFS(fstest.MapFS{"admin/x": {Data: []byte("secret")}, "admin/x|": {Data: []byte("secret")}, "x": {Data: []byte("public")}})
	for name, test := range map[string]struct {
		prefix string
		app    http.Handler
	}{"ServeMux": {"", nested}, "FileServer": {"", files}, "StripPrefix": {"/files", http.StripPrefix("/files", files)}} {
		t.Run(name, func(t *testing.T) {
			h2Virtual(t, server.Config{}, func(s *h2Site) {
				s.onLoop(func() {
					s.mux.With(denyAll).Mount(test.prefix+"/admin/", test.app)
					s.mux.Mount(test.prefix+"/", test.app)
				})
				c := s.secure()
				for target, status := range map[string]int{
					"/x": 200, "/admin/x": 401, "/%61dmin/x": 401, "/admin/x|": 401, "/admin%2Fx|": 400, "/admin%2fx": 400,
					"/%2Fadmin/x": 400, "/%2e/admin/x|": 400, "/a/%2e%2e/admin/x": 400, "/%2e%2e/admin/x": 400, "/a/..%2Fadmin/x": 400,
				} {
					target = test.prefix + target
					s.equal("HTTP/1.1 "+target, c.send(httpHead("GET "+target)).reply().StatusCode, status)
					s.equal("absolute "+target, c.send(httpHead("GET https://test"+target)).reply().StatusCode, status)
					s.equal("HTTP/2 "+target, s.askAsSpelled("GET", "test", target).StatusCode, status)
				}
				c.send(httpHead("CONNECT " + test.prefix + "/a/../admin/x")).wantLast(400)
			})
		})
	}
}

// routeReporter is a mounted application that says how routers inside it read a request.
type routeReporter struct{ nested *http.ServeMux }

func newRouteReporter(patterns []string) routeReporter {
	nested := http.NewServeMux()
	for _, pattern := range patterns {
		nested.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Nested", describeRoute(r)) })
	}
	return routeReporter{nested}
}

// asInMux puts a pattern's host in lower case.
func asInMux(pattern string) string { return strings.Replace(pattern, "One.", "one.", 1) }

func describeRoute(r *http.Request) string {
	return fmt.Sprintf("%s %+q %+q", asInMux(r.Pattern), r.PathValue("id"), r.PathValue("rest"))
}

func (a routeReporter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Pattern", asInMux(r.Pattern))
	w.Header().Set("Mounted", describeRoute(r))
	// What a router makes of it that decodes and cleans the path first, as http.FileServer does.
	decoded := path.Clean(r.URL.Path)
	if decoded != "/" && strings.HasSuffix(r.URL.Path, "/") {
		decoded += "/"
	}
	_, pattern := a.nested.Handler(&http.Request{Method: r.Method, Host: r.Host, URL: &url.URL{Host: r.Host, Path: decoded}})
	w.Header().Set("Decoded", asInMux(pattern))
	a.nested.ServeHTTP(w, r.Clone(r.Context()))
}

func TestMuxAndMountedRoutersAgreeOnEveryPath(t *testing.T) {
	var (
		random   = rand.New(rand.NewPCG(rig.Seed(t), 0))
		oneOf    = func(choices ...string) string { return choices[random.IntN(len(choices))] }
		hiding   = regexp.MustCompile(`(?i)%2[ef]`)
		statuses = map[int]int{}
	)
	randomPath := func() (p string) {
		for range 1 + random.IntN(4) {
			p += oneOf("/", "/", "/", "/", "/", "%2F", "%2f") +
				oneOf("a", "a", "a", "b", "b", "c", oneOf("", ".", "..", "%2e", "%2E%2e", ".%2e", "%61", "%252F", "a|", "é", `\`, `"`, "{", "[a]", "a;b", "%00", "%20"))
		}
		return "/" + strings.TrimPrefix(p, "/") + oneOf("", "", "/", "|")
	}
	for _, patterns := range [][]string{
		{"/", "/a/"},
		{"/", "/a", "/b/{$}", "/a/b/", "GET /c/{rest...}"},
		{"/", "/a/{id}", "/a/{id}/b", "/b/{id}/", "/b/{id}/a/"},
		{"/", "/a/", "One.test/", "One.test/b/", "two.test/a/{id}"},
	} {
		app, reference := newRouteReporter(patterns), http.NewServeMux()
		h2Virtual(t, server.Config{}, func(s *h2Site) {
			for _, pattern := range patterns {
				reference.Handle(pattern, app)
				s.onLoop(func() { s.mux.Mount(pattern, app) })
			}
			c := s.secure()
			for range 500 {
				method, host, target := oneOf("GET", "GET", "POST"), oneOf("test", "One.test", "one.TEST", "two.test", "TWO.test")+oneOf("", ":80"), randomPath()
				var got httpReply
				switch oneOf("origin", "origin", "absolute", "HTTP/2", "HTTP/2", "CONNECT") {
				case "origin":
					got = c.send(method + " " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n").reply()
				case "absolute":
					got = c.send(httpHead(method + " http://" + host + target)).reply()
				case "HTTP/2":
					got = s.askAsSpelled(method, host, target)
				default:
					method = http.MethodConnect
					tunnel := s.dialTo(s.plain.Addr())
					got = tunnel.send("CONNECT " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n").reply()
					tunnel.Close()
				}
				statuses[got.StatusCode]++

				// A Mux takes every spelling of a host for the pattern's.
				name := strings.Replace(strings.ToLower(strings.TrimSuffix(host, ":80")), "one", "One", 1)
				request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(method + " " + target + " HTTP/1.1\r\nHost: " + name + "\r\n\r\n")))
				s.Must(err)
				want := httptest.NewRecorder()
				reference.ServeHTTP(want, request)

				what, field := fmt.Sprint(method, " ", host, target, " in ", patterns), got.Header.Get
				if !hiding.MatchString(target) && method != http.MethodConnect {
					s.equal(what+": the status", got.StatusCode, want.Code)
					s.equal(what+": the route", field("Mounted"), want.Header().Get("Mounted"))
				}
				if method == http.MethodConnect && got.StatusCode == http.StatusTemporaryRedirect {
					continue // ServeMux adds a final slash to a CONNECT's path without regard to its host
				}
				s.equal(what+": the nested ServeMux's route", field("Nested"), field("Mounted"))
				if field("Decoded") != field("Pattern") { // only for a slash in a wildcard's value, and only where ServeMux does it too
					s.equal(what+": a wildcard holds a slash", regexp.MustCompile(`{id}.* "[^"]*/.*" ""$`).MatchString(field("Mounted")), true)
					s.equal(what+": ServeMux's route", field("Mounted"), want.Header().Get("Mounted"))
				}
			}
		})
	}
	if min(statuses[200], statuses[307], statuses[400]) < 50 {
		t.Errorf("some outcomes hardly came up: %v", statuses)
	}
}

func TestMountedHandlerGetsItsPatternAndPathValues(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		after := make(chan string, 1)
		s.onLoop(func() {
			group := s.mux.With(func(next server.HandlerFunc) server.HandlerFunc {
				return func(w *server.Response, r *server.Request) error {
					defer func() { after <- r.Pattern() }()
					return next(w, r)
				}
			})
			for _, pattern := range []string{"/", "GET /items/{id}", "/files/{id}/{rest...}"} {
				group.Mount(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, describeRoute(r)) }))
			}
		})
		c := s.secure()
		for target, want := range map[string][2]string{
			"/items/7":         {"GET /items/{id}", `"7" ""`},
			"/items/a%2Fb":     {"GET /items/{id}", `"a/b" ""`},
			"/files/7/a%20b/c": {"/files/{id}/{rest...}", `"7" "a b/c"`},
			"/other":           {"/", `"" ""`},
		} {
			c.send(httpHead("GET "+target)).want(200, want[0]+" "+want[1])
			s.equal("the pattern afterwards", rig.Receive(s, after), want[0])
			s.equal("HTTP/2", s.get(target).text, want[0]+" "+want[1])
			s.equal("the pattern afterwards", rig.Receive(s, after), want[0])
		}
		c.Close()
	})
}

func TestMountedServeMuxAgreesOnAnEmptyPathAndAConnectsPort(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		patterns := []string{"/", "a.test:81/"}
		for _, pattern := range patterns {
			s.onLoop(func() { s.mux.Mount(pattern, newRouteReporter(patterns)) })
		}
		c := s.dial("")
		for request, want := range map[string]string{httpHead("GET http://test"): "/", "CONNECT /x HTTP/1.1\r\nHost: a.test:81\r\n\r\n": "a.test:81/"} {
			header := c.send(request).want(200, "").Header
			s.equal("the Mux's pattern", header.Get("Pattern"), want)
			s.equal("the nested route", header.Get("Nested"), header.Get("Mounted"))
		}
	})
}

func TestMuxRefusesAnAsteriskAsServeMuxDoes(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.stdMount(stdSay("routed"))
		s.equal("status", s.dial(httpHead("M-SEARCH *")).reply().StatusCode, 400)
	})
}
