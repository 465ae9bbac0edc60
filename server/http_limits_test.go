package server_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
)

func TestSizeLimitsHoldToTheByte(t *testing.T) {
	small := server.Config{MaxRequestLine: 100, MaxHeaderBytes: 200, MaxHeaderCount: 5, MaxBodyBytes: 3000}
	defaults := server.Config{MaxRequestLine: 16 << 10, MaxHeaderBytes: 64 << 10, MaxHeaderCount: 128, MaxBodyBytes: 8 << 20}
	for name, test := range map[string]struct{ cfg, want server.Config }{"set": {small, small}, "default": {want: defaults}} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, test.cfg, func(s *httpSite) {
				s.handle("/", func(_ *server.Response, r *server.Request) error { _, err := r.ReadBody(); return err })
				pad := func(n int) string { return strings.Repeat("x", n) }
				check := func(limit, status int, request func(size int) string) {
					s.Helper()
					s.dial(request(limit)).want(200, "")
					s.equal("status", s.dial(request(limit+1)).reply().StatusCode, status)
				}
				check(test.want.MaxRequestLine, 414, func(n int) string { return httpHead("GET /" + pad(n-len("GET / HTTP/1.1\r\n"))) })
				check(test.want.MaxHeaderBytes, 431, func(n int) string { return httpHead("GET /", "X: "+pad(n-len("Host: test\r\nX: \r\n\r\n"))) })
				check(test.want.MaxHeaderCount, 431, func(n int) string { return httpHead("GET /", slices.Repeat([]string{"X: 1"}, n-1)...) })
				if test.cfg.MaxBodyBytes == 0 { // spare the test from sending so much
					s.dial(httpHead("POST /", httpLength(test.want.MaxBodyBytes), "Expect: 100-continue")).want(100, "")
					s.dial(httpHead("POST /", httpLength(test.want.MaxBodyBytes+1))).wantLast(413)
					return
				}
				check(test.want.MaxBodyBytes, 413, func(n int) string { return httpPost("/", pad(n)) })
				check(test.want.MaxBodyBytes, 413, func(n int) string { return httpHead("POST /", httpChunked) + httpChunk(pad(n)) + httpChunk("") })
			})
		})
	}
}

// dialPatient is dial for tests that outlast rig.Patience on the virtual clock.
func (s *httpSite) dialPatient(text string) *httpWire {
	s.Helper()
	c := s.dial(text)
	s.Must(c.SetDeadline(time.Now().Add(time.Hour)))
	return c
}

// wantTakes runs fn, which must take want on the virtual clock.
func (s *httpSite) wantTakes(want time.Duration, fn func()) {
	s.Helper()
	began := time.Now()
	fn()
	if took := time.Since(began); (took - want).Abs() > 100*time.Millisecond {
		s.Fatalf("it took %v, want %v", took, want)
	}
}

func TestEachReadTimeoutFiresOnTimeWithItsOwnAnswer(t *testing.T) {
	short := server.Config{HeaderTimeout: 2 * time.Second, BodyTimeout: 3 * time.Second, IdleTimeout: 4 * time.Second}
	defaults := server.Config{HeaderTimeout: 10 * time.Second, BodyTimeout: time.Minute, IdleTimeout: 620 * time.Second}
	for name, test := range map[string]struct{ cfg, want server.Config }{"set": {short, short}, "default": {want: defaults}} {
		t.Run(name, func(t *testing.T) {
			httpVirtual(t, test.cfg, func(s *httpSite) {
				s.wantTakes(test.want.HeaderTimeout, s.dialPatient("").wantEOF)
				s.wantTakes(test.want.HeaderTimeout, func() { s.dialPatient("GET / HT").wantLast(408) })
				s.wantTakes(test.want.BodyTimeout, func() { s.dialPatient(httpHead("POST /echo", httpLength(2)) + "a").wantLast(408) })
				for request, timeout := range map[string]time.Duration{
					httpHead("GET /hello"):                 test.want.IdleTimeout,
					httpHead("GET /hello") + "\r\n":        test.want.IdleTimeout,
					httpHead("POST /hello", httpLength(2)): test.want.BodyTimeout, // while it is being discarded
				} {
					c := s.dialPatient(request)
					c.want(200, "hello")
					s.wantTakes(timeout, c.wantEOF)
				}
			})
		})
	}
}

func TestTrickledHeaderGainsNoTime(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		c := s.dial("")
		c.wantAlive()
		time.Sleep(20 * time.Second)
		s.wantTakes(10*time.Second, func() {
			for _, b := range "GET /hel" {
				c.send(string(b))
				time.Sleep(time.Second)
			}
			c.wantLast(408)
		})
	})
}

func TestBodyMustKeepUpTheMinimumRate(t *testing.T) {
	httpVirtual(t, server.Config{BodyTimeout: 3 * time.Second, MinBodyRate: 100}, func(s *httpSite) {
		for perSecond, status := range map[int]int{110: 200, 50: 408} {
			const seconds = 7
			c := s.dial(httpHead("POST /echo", httpLength(seconds*perSecond)))
			for range seconds {
				time.Sleep(time.Second)
				c.send(strings.Repeat("x", perSecond))
			}
			s.equal("status", c.reply().StatusCode, status)
		}
	})
}

func TestSlowHandlerMeetsNoTimeout(t *testing.T) {
	cfg := server.Config{HeaderTimeout: time.Second, BodyTimeout: time.Second, IdleTimeout: time.Second, WriteTimeout: time.Second}
	httpVirtual(t, cfg, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			return errors.Join(r.Task().Sleep(10*time.Second), httpEcho(w, r), r.Task().Sleep(10*time.Second))
		})
		c := s.dial(httpHead("POST /", httpLength(2), "Expect: 100-continue"))
		c.want(100, "")
		c.send("ab"+"GET /hello HT").want(200, "ab")
		time.Sleep(10500 * time.Millisecond)
		c.send("TP/1.1\r\nHost: test\r\n\r\n").want(200, "hello")
	})
}

func TestStalledDownloadIsAbortedAndItsHandlerTold(t *testing.T) {
	httpVirtual(t, server.Config{WriteTimeout: 4 * time.Second}, func(s *httpSite) {
		results := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			results <- httpEndless(w, r)
			return nil
		})
		c := s.dial("GET / HTTP/1.0\r\n\r\n")
		s.wantErr(rig.Receive(s, results), reactor.ErrWriteTimeout)
		if _, err := io.Copy(io.Discard, c); err == nil {
			s.Fatal("the cut body ended as a whole one would")
		}
	})
}

func TestSlowSteadyDownloadIsKept(t *testing.T) {
	cfg := server.Config{HeaderTimeout: time.Second, IdleTimeout: time.Second, WriteTimeout: 2 * time.Second}
	httpVirtual(t, cfg, func(s *httpSite) {
		s.handle("/", func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()) })
		body := s.dial(httpHead("GET /")).head().Body
		for piece := range slices.Chunk([]byte(httpPayload()), 32<<10) {
			time.Sleep(time.Second)
			s.wantNext(body, string(piece))
		}
	})
}

func TestRequestThatWaitsThroughAStallBeatsTheIdleTimer(t *testing.T) {
	httpVirtual(t, server.Config{IdleTimeout: time.Second}, func(s *httpSite) {
		c := s.dial("")
		c.wantAlive()
		s.onLoop(func() {
			_, _ = io.WriteString(c, httpHead("GET /hello")) // a failure shows in the reply
			time.Sleep(5 * time.Second)
		})
		c.want(200, "hello")
		c.wantAlive()
	})
}
