package observe_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

type outcome struct {
	route  string
	status int
}

// wantRequests fails if there were any others.
func (s *site) wantRequests(counts map[outcome]int) {
	s.Helper()
	want, total := samples{}, 0.0
	for o, n := range counts {
		want[fmt.Sprintf(`rota_http_requests_total{route=%q,status="%d"}`, o.route, o.status)] = float64(n)
		total += float64(n)
	}
	all := s.awaitAtLeast("rota_http_requests_total", total)
	if got := all.match("rota_http_requests_total"); !maps.Equal(got, want) {
		s.Errorf("got %v\nwant %v", got, want)
	}
	all.want(s, map[string]float64{
		"rota_http_request_duration_seconds_count": total, `rota_http_request_duration_seconds_bucket{le="+Inf"}`: total,
		"rota_worker_requests_total": total, "rota_http_requests_waiting": 0,
	})
}

func TestRequestsAreCountedByRouteAndStatus(t *testing.T) {
	onEachDriver(t, func(s *site) {
		s.mux.Handle("GET /teapot", func(*server.Response, *server.Request) error { return server.Error(http.StatusTeapot, "") })
		s.mux.Handle("GET /error", func(*server.Response, *server.Request) error { return errors.New("broken") })
		s.mux.Handle("GET /panic", func(*server.Response, *server.Request) error { panic("broken") })
		inner := http.NewServeMux()
		inner.HandleFunc("GET /api/items/{id}/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
		inner.HandleFunc("GET /api/panic", func(http.ResponseWriter, *http.Request) { panic("broken") })
		inner.HandleFunc("GET /api/chi/", func(_ http.ResponseWriter, r *http.Request) { server.SetPattern(r, "/api/chi/{id}") })
		s.mux.Mount("/api/", inner)
		s.start()

		want, http2 := map[outcome]int{}, s.http2Client()
		http2.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for path, o := range map[string]outcome{
			"/hello/ada":    {"GET /hello/{name}", 200},
			"/hello/bob?x":  {"GET /hello/{name}", 200},
			"/teapot":       {"GET /teapot", 418},
			"/error":        {"GET /error", 500},
			"/panic":        {"GET /panic", 500},
			"/missing":      {"none", 404},
			"/api/items/7/": {"GET /api/items/{id}/", 201},
			"/api/items/8":  {"GET /api/items/{id}/", 307},
			"/api/chi/9":    {"/api/chi/{id}", 200},
			"/api/panic":    {"GET /api/panic", 500},
			"/api/missing":  {"/api/", 404},
		} {
			s.dial(getOf(path)).want(o.status)
			if status, _, err := download(http2, s.url(path)); status != o.status {
				s.Errorf("%s on HTTP/2: got %d, %v", path, status, err)
			}
			want[o] += 2
		}
		for request, status := range map[string]int{
			"DELETE /teapot HTTP/1.1\r\nHost: test\r\n\r\n": 405,
			"nonsense\r\n\r\n":                       400,
			getOf("/" + strings.Repeat("x", 20<<10)): 414,
		} {
			s.dial(request).want(status)
			want[outcome{"none", status}]++
		}
		s.wantRequests(want)
	})
}

func TestPipelinedRequestsEachHaveTheirOwnRoute(t *testing.T) {
	onEachDriver(t, func(s *site) {
		s.mux.Mount("/std", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { server.SetPattern(r, "named") }))
		s.start()
		const rounds = 50
		c := s.dial(strings.Repeat(getOf("/std")+getOf("/hello/a")+getOf("/missing"), rounds) + getOf("/hello/a") + "nonsense\r\n\r\n")
		for range rounds {
			c.want(200)
			c.want(200)
			c.want(404)
		}
		c.want(200)
		c.want(400)
		s.wantRequests(map[outcome]int{{"named", 200}: rounds, {"GET /hello/{name}", 200}: rounds + 1, {"none", 404}: rounds, {"none", 400}: 1})
	})
}

func TestShedRequestsAreCountedByRouteAndReason(t *testing.T) {
	onOneDriver(t, func(s *site) {
		s.cfg.Workers, s.cfg.MaxLag = 1, 10*time.Millisecond
		s.mux.Handle("/heavy", func(*server.Response, *server.Request) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		s.start()
		var clients []*wire
		for range 40 {
			clients = append(clients, s.dial(getOf("/heavy")))
		}
		served, shed := 0, 0
		for i := 0; len(clients) > 0; i++ {
			c := clients[0]
			if status, _ := c.reply(); status == http.StatusOK {
				served++
			} else {
				shed++
			}
			if clients = clients[1:]; shed == 0 && i < 10_000 {
				clients = append(clients, c.send(getOf("/heavy")))
			}
		}
		s.wantRequests(map[outcome]int{{"/heavy", 200}: served, {"/heavy", 503}: shed})
		s.awaitAtLeast("rota_http_requests_shed_total", 1).want(s, map[string]float64{`rota_http_requests_shed_total{route="/heavy",reason="loop"}`: float64(shed)})
	})
}

func TestAClientThatLeavesFirstGets499(t *testing.T) {
	onEachDriver(t, func(s *site) {
		s.mux.Handle("/error", s.awaitRelease)
		s.mux.Handle("/answer", func(w *server.Response, r *server.Request) error {
			_ = s.awaitRelease(w, r)
			return hello(w, r)
		})
		s.mux.Handle("/poll", func(w *server.Response, r *server.Request) error {
			r.CancelOnHalfClose()
			return s.awaitRelease(w, r)
		})
		s.mux.Mount("/silent", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
		s.mux.Mount("/proxy", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusBadGateway)
		}))
		s.start()

		want, total, http2 := map[outcome]int{}, 0.0, s.http2Client()
		leave := func(path string, hangUp func()) {
			s.await(fmt.Sprintf("rota_http_requests_waiting{route=%q}", path), 1)
			hangUp()
			want[outcome{path, 499}]++
			total++
			s.await("rota_http_requests_total", total)
		}
		for _, path := range []string{"/error", "/answer", "/poll", "/silent", "/proxy"} {
			c := s.dial(getOf(path))
			leave(path, func() { s.Reset(c.Client) })

			ctx, cancel := context.WithCancel(s.Context())
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.url(path), nil)
			go http2.Do(request) //nolint:errcheck // it is cancelled before any response
			leave(path, cancel)
		}
		c := s.dial(getOf("/poll"))
		leave("/poll", func() { c.Close() })
		s.wantRequests(want)
	})
}

func TestAClientThatHalfClosesOrLeavesLaterKeepsItsStatus(t *testing.T) {
	onEachDriver(t, func(s *site) {
		s.mux.Mount("/std", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusAccepted)
		}))
		s.mux.Handle("/stream", s.streamUntilReleased)
		s.start()
		c := s.dial(getOf("/std"))
		s.Must(c.CloseWrite())
		c.want(202)
		c = s.dial(getOf("/stream"))
		s.await(`rota_http_requests_waiting{activity="stream"}`, 1)
		s.Reset(c.Client)
		s.wantRequests(map[outcome]int{{"/std", 202}: 1, {"/stream", 200}: 1})
	})
}

func TestAnUpgradeIsOneRequest(t *testing.T) {
	onEachDriver(t, func(s *site) {
		upgrade, err := websocket.New(websocket.Handler[struct{}]{Open: func(*websocket.Conn[struct{}]) error { return nil }})
		s.Must(err)
		s.mux.Handle("/socket", upgrade)
		s.mux.Mount("/hijack", http.HandlerFunc(hijackUntilEOF))
		s.start()
		for _, path := range []string{"/socket", "/hijack"} {
			c, _, _, err := ws.Dial(s.Context(), "ws://"+s.addr.String()+path)
			s.Must(err)
			c.Close()
		}
		s.wantRequests(map[outcome]int{{"/socket", 101}: 1, {"/hijack", 101}: 1})
	})
}

func hijackUntilEOF(w http.ResponseWriter, r *http.Request) {
	c, _, _, _ := ws.UpgradeHTTP(r, w) // it answers a plain request too
	if c != nil {
		defer c.Close()
		_, _ = io.Copy(io.Discard, c)
	}
}
