package server_test

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func (s *httpSite) stdOnePermit() *semaphore.Semaphore {
	sem, err := semaphore.New(semaphore.Config{Limit: 1, Queue: 1, Timeout: time.Hour})
	s.Must(err)
	return sem
}

func TestGuardsHoldTheirPermitUntilAnHTTPHandlerReallyReturns(t *testing.T) {
	for name, guard := range map[string]func(*semaphore.Semaphore, http.Handler) server.HandlerFunc{
		"Guard": func(sem *semaphore.Semaphore, h http.Handler) server.HandlerFunc {
			return server.Guard(sem)(server.FromHTTP(h))
		},
		"GuardHTTP": func(sem *semaphore.Semaphore, h http.Handler) server.HandlerFunc {
			return server.FromHTTP(server.GuardHTTP(sem)(h))
		},
	} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				sem, gate := s.stdOnePermit(), s.stdGate()
				s.handle("/", guard(sem, stdDo(gate.wait, stdSay("done"))))
				first := s.dial(stdGet)
				r := gate.awaitHandler()
				s.Reset(first.Client)
				rig.Receive(s, r.Context().Done())

				leaver := s.dial(stdGet)
				s.Eventually("one waits", func() bool { return sem.Stats().Waiting == 1 })
				s.equal("Retry-After", s.dial(httpHead("POST /", httpChunked)).wantLast(429).Header.Get("Retry-After"), "1")
				s.Must(leaver.CloseWrite())
				s.equal("status", leaver.reply().StatusCode, 429)
				s.equal("stats", sem.Stats(), semaphore.Stats{Limit: 1, InUse: 1})

				second := s.dial(stdGet)
				gate.pass()
				gate.awaitHandler()
				gate.pass()
				second.want(200, "done")
				sem.Close()
				s.equal("status", second.send(stdGet).reply().StatusCode, 503)
				s.equal("permits", sem.Stats().InUse, 0)
				second.Close()
			})
		})
	}
}

func TestGuardHTTPServesAHalfClosedClientThatNeedNotWait(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.stdMount(stdDo(stdAwaitCancel, server.GuardHTTP(s.stdOnePermit())(stdSay("served")).ServeHTTP))
		c := s.dial(stdGet)
		s.Must(c.CloseWrite())
		c.want(200, "served")
	})
}

func TestGuardHTTPByLimitsEachKeyApart(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem, err := semaphore.NewKeyed[string](semaphore.KeyedConfig{PerKey: semaphore.Config{Limit: 1, Timeout: time.Millisecond}})
		s.Must(err)
		gate := s.stdGate()
		s.stdMount(server.GuardHTTPBy(sem, func(r *http.Request) string { return r.URL.Path })(stdDo(gate.wait)).ServeHTTP)
		client := s.dial(httpHead("GET /a")).LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
		s.equal("the key holds the client", server.ClientKey(gate.awaitHandler()).Contains(client), true)
		s.equal("status", s.dial(httpHead("GET /a")).reply().StatusCode, 429)
		s.dial(httpHead("GET /b"))
		s.equal("admitted", gate.awaitHandler().URL.Path, "/b")
	})
}

func TestMaxGoroutinesQueuesAndThenRefusesOnlyHTTPHandlers(t *testing.T) {
	httpVirtual(t, server.Config{MaxGoroutines: 1}, func(s *httpSite) {
		gate := s.stdGate()
		s.stdMount(gate.wait)
		first := s.dial(stdGet)
		gate.awaitHandler()
		second := s.dial(stdGet)
		s.dial("").wantAlive()
		refusal := second.reply()
		s.equal("status", refusal.StatusCode, 503)
		s.equal("Retry-After", refusal.Header.Get("Retry-After"), "1")

		second.send(stdGet)
		time.Sleep(time.Second)
		s.equal("handlers begun", len(gate.reached), 0)
		gate.pass()
		gate.pass()
		first.want(200, "")
		second.want(200, "")
	})
}
