package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func (s *httpSite) wantAccess(path string, want logLine) {
	s.Helper()
	s.wantLine("path="+path+" route=", want)
}

func TestAccessLineDescribesTheRequestButNotItsQuery(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.AccessLog(s.Logger), server.AssignRequestID)
		s.handle("GET /items/{id}", func(w *server.Response, r *server.Request) error {
			signIn(r.Context(), r.PathValue("id"))
			return errors.Join(r.Task().Sleep(time.Second), httpHello(w, r))
		})
		c := s.dial(httpHead(`GET /items/a%0Alevel=ERROR?token=secret`, idField(`"x=1`)))
		c.want(http.StatusOK, "hello")
		line := s.wantLine("msg=request", logLine{
			"level": "INFO", "method": "GET", "path": "/items/a%0Alevel=ERROR", "route": "GET /items/{id}", "status": "200", "bytes": "5",
			"remote": c.LocalAddr().String(), "proto": "HTTP/1.1", "request_id": `"x=1`, "user": "a\nlevel=ERROR", "cut": "",
		})
		took, err := time.ParseDuration(line["duration"])
		s.Must(err)
		s.equal("duration", took.Truncate(10*time.Millisecond), time.Second)
		s.equal("lines", strings.Count(s.Logged(), "\n"), 1)
		s.equal("the query is logged", strings.Contains(s.Logged(), "secret"), false)
	})
}

func accessPrepare(prepare func(*server.Response)) server.HandlerFunc {
	return func(w *server.Response, _ *server.Request) error { prepare(w); return nil }
}

func TestAccessLineHasTheStatusAndSizeThatTheClientGot(t *testing.T) {
	endings := map[string]server.HandlerFunc{
		"text":       httpHello,
		"empty":      accessPrepare(func(w *server.Response) { w.SetStatus(http.StatusNoContent) }),
		"streamed":   accessPrepare(func(w *server.Response) { _, _ = w.WriteString("part") }),
		"bad-status": accessPrepare(func(w *server.Response) { w.SetStatus(42) }),
		"bad-header": accessPrepare(func(w *server.Response) { w.Header().Set("a b", "") }),
		"bad-length": accessPrepare(func(w *server.Response) { w.Header().Set("Content-Length", "x") }),
		"short":      accessPrepare(func(w *server.Response) { w.Header().Set("Content-Length", "3") }),
		"panic":      accessPrepare(func(*server.Response) { panic(server.Error(http.StatusConflict, "")) }),
		"conflict":   httpFail(fmt.Errorf("wrapped: %w", server.Error(http.StatusConflict, "taken"))),
		"error":      httpFail(errors.New("broken")),
		"refused":    httpFail(semaphore.ErrQueueFull),
		"rewritten":  httpFail(context.DeadlineExceeded),
		"late-error": func(w *server.Response, r *server.Request) error { return errors.Join(httpHello(w, r), io.EOF) },
		"mounted":    server.FromHTTP(http.NotFoundHandler()),
		"std-panic": server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusCreated)
			panic("boom")
		})),
	}
	h2Each(t, server.Config{}, func(s *h2Site) {
		s.use(stdWithin, server.AccessLog(nil))
		for name, h := range endings {
			s.handle("/"+name+"/", h)
		}
		plain := *s.httpSite
		plain.ln = s.plain
		http1 := plain.client()
		for _, name := range append(slices.Collect(maps.Keys(endings)), "unrouted") {
			for _, method := range []string{http.MethodGet, http.MethodHead} {
				path := "/" + name + "/" + method
				for _, reply := range []httpReply{s.do(http1, plain.request(method, path+"1", nil)), s.ask(method, path+"2", nil)} {
					s.wantAccess(reply.Request.URL.Path, logLine{
						"status": fmt.Sprint(reply.StatusCode), "bytes": fmt.Sprint(len(reply.text)), "proto": reply.Proto, "cut": "",
					})
				}
			}
		}
	})
}

func TestAccessLineShowsAResponseThatWasBrokenOffOrNeverBegun(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(server.AccessLog(nil))
		s.handle("/cut", accessPrepare(func(w *server.Response) { _, _ = w.WriteString("part"); panic("boom") }))
		s.handle("/abort", accessPrepare(func(*server.Response) { panic(http.ErrAbortHandler) }))
		s.dial(httpHead("GET /cut")).rest()
		s.wantAccess("/cut", logLine{"status": "200", "bytes": "4", "cut": "true"})
		s.dial(httpHead("GET /abort")).wantEOF()
		s.wantAccess("/abort", logLine{"status": "444", "bytes": "0", "cut": ""})
	})
}

func TestAccessLineHas499OnlyIfTheClientLeftBeforeTheResponseBegan(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		gate := s.gate()
		s.use(server.AccessLog(nil))
		s.handle("/returns/", gate.before(httpHello))
		s.handle("/answers/", func(w *server.Response, r *server.Request) error { _ = gate.wait(r); return httpHello(w, r) })
		s.handle("/ignores/", func(_ *server.Response, r *server.Request) error { _ = gate.wait(r); return nil })
		s.handle("/begun/", func(w *server.Response, r *server.Request) error {
			return errors.Join(w.Flush(), gate.wait(r), w.Flush())
		})
		for path, status := range map[string]string{"/returns/": "499", "/answers/": "499", "/ignores/": "499", "/begun/": "200"} {
			c := s.dialTo(s.plain.Addr()).send(httpHead("GET " + path + "1"))
			gate.awaitHandler()
			s.Reset(c.Client)
			s.wantAccess(path+"1", logLine{"status": status, "bytes": "0"})

			ctx, leave := context.WithCancel(s.Context())
			go func() { <-gate.reached; leave() }()
			if response, err := s.client.Do(s.request(http.MethodGet, path+"2", nil).WithContext(ctx)); err == nil {
				rig.Receive(s, ctx.Done())
				response.Body.Close()
			}
			s.wantAccess(path+"2", logLine{"status": status, "bytes": "0"})
		}
	})
}

func TestAccessLineHas499ForAHalfCloseOnlyIfTheHandlerGaveUp(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		sem, err := semaphore.New(semaphore.Config{Limit: 1, Queue: 1})
		s.Must(err)
		permit, err := sem.TryAcquire(1)
		s.Must(err)
		defer permit.Release()
		gate := s.gate()
		s.use(server.AccessLog(nil))
		s.handle("/queued", server.Guard(sem)(httpHello))
		s.handle("/poll", func(_ *server.Response, r *server.Request) error { r.CancelOnHalfClose(); return gate.wait(r) })
		for path, status := range map[string]string{"/queued": "499", "/poll": "499", "/hello": "200"} {
			c := s.dial(httpHead("GET " + path))
			s.Must(c.CloseWrite())
			s.wantAccess(path, logLine{"status": status})
		}
	})
}

func TestAccessLineHas101ForAnUpgradeAndAHijack(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(server.AccessLog(nil), server.AssignRequestID)
		protocolServe(s, httpFail(nil))
		s.handle("/hijack", server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				conn.Close()
			}
		})))
		c := s.dial(protocolRequest(idField("up")))
		s.equal("the reply's id", c.head().Header.Get("X-Request-Id"), "up")
		s.wantAccess("/guest-1", logLine{"status": "101", "request_id": "up", "cut": ""})
		s.dial(httpHead("GET /hijack", idField("jack"))).wantEOF()
		s.wantAccess("/hijack", logLine{"status": "101", "request_id": "jack", "cut": ""})
	})
}

func TestEachAccessLogGetsItsLineWhichCountsPublishedEvents(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		topics, err := server.NewTopics(server.TopicsConfig{})
		s.Must(err)
		s.use(server.AccessLog(s.Logger.With("log", "outer")), server.AccessLog(s.Logger.With("log", "inner")))
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			return errors.Join(stream.Subscribe(topics, "news"), topics.Publish("news", []byte("x")), stream.Wait())
		})
		const event = "data: x\n\n"
		c := s.dial(httpHead("GET /"))
		s.wantNext(c.head().Body, event)
		s.Reset(c.Client)
		for _, log := range []string{"log=outer", "log=inner"} {
			s.wantLine(log, logLine{"status": "200", "bytes": fmt.Sprint(len(event))})
		}
	})
}
