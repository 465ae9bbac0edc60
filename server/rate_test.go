package server_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/ratelimit"
	"github.com/rota/rota/server"
)

var onceIn90s = ratelimit.Config{Name: "test", Rate: 1, Per: 90 * time.Second}

func newRates(r *rig.Rig, cfg ratelimit.Config) (*ratelimit.Limiter, *ratelimit.Keyed[string]) {
	r.Helper()
	plain, err := ratelimit.New(cfg)
	r.Must(err)
	keyed, err := ratelimit.NewKeyed[string](ratelimit.KeyedConfig{PerKey: cfg, MaxKeys: 8})
	r.Must(err)
	return plain, keyed
}

func TestRateLimitSaysTrulyWhenToRetry(t *testing.T) {
	hello := stdDo(stdSay("hello"))
	for name, limit := range map[string]func(*ratelimit.Limiter, *ratelimit.Keyed[string]) server.HandlerFunc{
		"loop": func(l *ratelimit.Limiter, _ *ratelimit.Keyed[string]) server.HandlerFunc {
			return server.RateLimit(l)(httpHello)
		},
		"loop by key": func(_ *ratelimit.Limiter, k *ratelimit.Keyed[string]) server.HandlerFunc {
			return server.RateLimitBy(k, (*server.Request).Path)(httpHello)
		},
		"std": func(l *ratelimit.Limiter, _ *ratelimit.Keyed[string]) server.HandlerFunc {
			return server.FromHTTP(server.RateLimitHTTP(l)(hello))
		},
		"std by key": func(_ *ratelimit.Limiter, k *ratelimit.Keyed[string]) server.HandlerFunc {
			return server.FromHTTP(server.RateLimitHTTPBy(k, func(r *http.Request) string { return r.URL.Path })(hello))
		},
	} {
		t.Run(name, func(t *testing.T) {
			httpVirtual(t, server.Config{}, func(s *httpSite) {
				s.handle("/", limit(newRates(s.Rig, onceIn90s)))
				c := s.dial(httpHead("GET /a"))
				c.want(200, "hello")
				time.Sleep(30*time.Second + 500*time.Millisecond)
				refusal := c.send(httpHead("GET /a")).reply()
				s.equal("status", refusal.StatusCode, 429)
				s.equal("Retry-After", refusal.Header.Get("Retry-After"), "60")
				s.equal("another key is served", c.send(httpHead("GET /b")).reply().StatusCode == http.StatusOK, strings.HasSuffix(name, "key"))

				events := c.send(httpHead("GET /a", "Accept: text/event-stream")).reply()
				s.equal("an event stream's status", events.StatusCode, 200)
				s.equal("its Retry-After", events.Header.Get("Retry-After"), "60")
				time.Sleep(60 * time.Second)
				s.dial(httpHead("GET /a")).want(200, "hello")
				s.wantNoFailureLogged()
			})
		})
	}
}

func TestFramesOverTheRateAreAnsweredOrCloseTheirConnection(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		plain, keyed := newRates(r, ratelimit.Config{Name: "test", Rate: 2, Per: time.Hour})
		slowDown := func(c *tcpConn, frame []byte, cause error) error {
			if _, ok := errors.AsType[*ratelimit.ExceededError](cause); !ok {
				return cause
			}
			return tcpEcho(c, append([]byte("slow "), frame...))
		}
		c := tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: server.RateLimitFrames(plain, tcpEcho, slowDown)}).dial()
		c.send("a\nb\nc\n")
		c.expect("a\nb\nslow c\n")

		user := func(c *tcpConn) string { return c.State.user }
		c = tcpServe(r, server.Config{}, tcpHandler{Framing: server.Lines{}, Frame: server.RateLimitFramesBy(keyed, user, tcpEcho, nil)}).dial()
		c.roundTrip("a\nb\n")
		c.send("c\n")
		c.expectLast("")
	})
}
