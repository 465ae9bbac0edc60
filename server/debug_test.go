package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/server"
)

func panicOf(fn func()) (said string) {
	defer func() { said = fmt.Sprint(recover()) }()
	fn()
	return ""
}

func uses(w *server.Response, r *server.Request) map[string]func() {
	return map[string]func(){
		"Header":    func() { r.Header("Authorization") },
		"PathValue": func() { r.PathValue("id") },
		"Context":   func() { r.Context() },
		"SetCookie": func() { _ = w.SetCookie(&http.Cookie{Name: "session", Value: "1"}) },
		"Text":      func() { _ = w.Text(200, "late") },
	}
}

func TestInDebugModeAKeptRequestNeverReachesAnotherClients(t *testing.T) {
	httpEach(t, server.Config{Debug: true}, func(s *httpSite) {
		var kept map[string]func()
		s.handle("/keep", func(w *server.Response, r *server.Request) error {
			kept = uses(w, r)
			return nil
		})
		s.handle("/other", func(*server.Response, *server.Request) error {
			for name, use := range kept {
				if said := panicOf(use); !strings.Contains(said, "after it returned") {
					return server.Error(http.StatusConflict, name+": "+said)
				}
			}
			return nil
		})
		s.dial(httpHead("GET /keep")).want(200, "")
		s.dial(httpHead("GET /other")).want(200, "")
	})
}

func TestInDebugModeAnotherGoroutineCannotUseARequestOrItsWorker(t *testing.T) {
	hits := cluster.NewLocal[int](nil)
	httpEach(t, server.Config{Debug: true}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			all, said := uses(w, r), make(chan string)
			all["Local"] = func() { hits.Get(r.Worker()) }
			for name, use := range all {
				go func() { said <- panicOf(use) }()
				if text := <-said; !strings.Contains(text, "another goroutine") {
					return server.Error(http.StatusConflict, name+": "+text)
				}
			}
			return nil
		})
		s.dial(httpHead("GET /")).want(200, "")
	})
}
