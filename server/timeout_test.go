package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

func TestTimeoutAnswers503AndSparesTheNextRequest(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		limited := server.Timeout(time.Second)
		s.handle("/sleep/{time}", limited(func(_ *server.Response, r *server.Request) error {
			nap, _ := time.ParseDuration(r.PathValue("time"))
			return r.Task().Sleep(nap)
		}))
		s.handle("/own", limited(httpFail(context.DeadlineExceeded)))
		s.handle("/std", limited(server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			http.Error(w, r.Context().Err().Error(), http.StatusGatewayTimeout)
		}))))
		c := s.dial(httpHead("GET /sleep/2s"))
		c.want(503, "the request took too long\n")
		s.AwaitLog("path=/sleep/2s")
		c.send(httpHead("GET /sleep/900ms")).want(200, "")
		c.send(httpHead("GET /own")).want(500, "Internal Server Error\n")
		c.send(httpHead("GET /std")).want(504, "context deadline exceeded\n")
	})
}

// deafHandlers ignore their context for 2.5 s, and then report what a write gave.
func deafHandlers(late chan<- error) map[string]server.HandlerFunc {
	return map[string]server.HandlerFunc{
		"/offload": func(w *server.Response, r *server.Request) error {
			err := r.Task().Offload(func(context.Context) error { time.Sleep(2500 * time.Millisecond); return nil })
			late <- w.Text(200, "late")
			return err
		},
		"/std": server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "held back")
			time.Sleep(2500 * time.Millisecond)
			_, err := io.WriteString(w, "late")
			late <- err
		})),
	}
}

func TestTimeoutAnswersForAHandlerThatIgnoresItAndKeepsItsPermit(t *testing.T) {
	h2Virtual(t, server.Config{}, func(s *h2Site) {
		plain, late := httpStart(s.Rig, server.Config{}, "127.0.0.1:0", nil), make(chan error, 1)
		sem, err := semaphore.New(semaphore.Config{Limit: 1})
		s.Must(err)
		for _, site := range []*httpSite{plain, s.httpSite} {
			site.use(server.AccessLog(nil), server.RenderErrors(renderAsJSON), server.Timeout(300*time.Millisecond), server.Guard(sem))
			for path, h := range deafHandlers(late) {
				site.handle(path, h)
			}
		}
		for path := range deafHandlers(nil) {
			for _, get := range []func() httpReply{
				func() httpReply { return s.get(path) },
				func() httpReply { return plain.dial(httpHead("GET " + path)).wantLast(503) },
			} {
				began := time.Now()
				reply := get()
				s.equal("reply", fmt.Sprint(reply.StatusCode, reply.text), `503{"error":"the request took too long","path":"`+path+`"}`)
				if took := time.Since(began); took < 300*time.Millisecond || took > 350*time.Millisecond {
					s.Errorf("%s took %v", path, took)
				}
				time.Sleep(2 * time.Second)
				s.equal("permits", sem.Stats().InUse, 1)
				s.wantErr(rig.Receive(s, late), http.ErrHandlerTimeout)
				s.Eventually("the permit's return", func() bool { return sem.Stats().InUse == 0 })
			}
		}
		s.equal("access lines", strings.Count(s.Logged(), "status=503"), 4)
		s.equal("failures", strings.Count(s.Logged(), "handler failed"), 4)
		s.equal("afterwards", s.get("/hello").text, "hello")
	})
}

func TestTimeoutCutsAResponseThatHasBegunButNotAWholeOne(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.Timeout(time.Second))
		thenDawdle := func(send func(*server.Response) error) server.HandlerFunc {
			return func(w *server.Response, r *server.Request) error {
				return errors.Join(send(w), r.Task().Offload(func(context.Context) error { time.Sleep(5 * time.Second); return nil }))
			}
		}
		s.handle("/begun", thenDawdle((*server.Response).Flush))
		s.handle("/whole", thenDawdle(func(w *server.Response) error { return w.Text(200, "whole") }))
		began := time.Now()
		_, err := httpNextBody(s.dial(httpHead("GET /begun")).in)
		s.wantErr(err, io.ErrUnexpectedEOF)
		s.equal("in time", time.Since(began) < 2*time.Second, true)
		c := s.dial(httpHead("GET /whole") + httpHead("GET /hello"))
		c.want(200, "whole")
		c.want(200, "hello")
	})
}

func TestTimeoutEndsTheContextOfAHandlerThatBlocksItsLoop(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.Timeout(time.Hour), server.Timeout(time.Second))
		s.handle("/", func(w *server.Response, r *server.Request) error {
			child, cancel := context.WithCancel(r.Context())
			defer cancel()
			deadline, _ := child.Deadline()
			<-child.Done()
			if !errors.Is(child.Err(), context.DeadlineExceeded) || !deadline.Equal(time.Now()) {
				s.Errorf("it ended with %v, %v from its deadline", child.Err(), time.Since(deadline))
			}
			time.Sleep(time.Second)
			_ = w.Text(200, "late")
			return nil
		})
		s.dial(httpHead("GET /")).want(503, "the request took too long\n")
	})
}

func TestPanicAfterATimeoutHasAnsweredIsLogged(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", server.Timeout(time.Second)(server.FromHTTP(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			time.Sleep(2 * time.Second)
			panic("bang")
		}))))
		s.dial(httpHead("GET /")).wantLast(503)
		s.AwaitLog("bang")
	})
}

func TestTimeoutEndsAtAnUpgrade(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.Timeout(3*time.Second), server.Timeout(2*time.Second))
		s.wantTunnelToOutlastTimeouts()
	})
}

func (s *httpSite) wantTunnelToOutlastTimeouts() {
	// As httputil.ReverseProxy does, it ends the tunnel with its context.
	s.handle("/", server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if _, limited := r.Context().Deadline(); err != nil || limited {
			s.Errorf("got %v; has a deadline: %v", err, limited)
			return
		}
		defer conn.Close()
		defer context.AfterFunc(r.Context(), func() { conn.Close() })()
		_, _ = io.Copy(conn, conn)
	})))
	c := s.dial(httpHead("GET /"))
	time.Sleep(10 * time.Second)
	s.wantNext(c.send("still here").in, "still here")
	c.Close()
	s.wantNoFailureLogged()
}

func TestHandlerThatStopsAtItsTimeoutDoesNotSeemToHaveSucceeded(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.use(server.Timeout(time.Second))
		s.handle("/std/{how}", server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			how := r.PathValue("how")
			if how != "proxy" {
				_, _ = io.WriteString(w, "some rows")
			}
			if how == "flushed" {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
			if how == "proxy" {
				w.WriteHeader(http.StatusBadGateway)
			}
		})))
		s.handle("/loop/{how}", func(w *server.Response, r *server.Request) error {
			how := r.PathValue("how")
			if how == "flushed" {
				_, _ = w.WriteString("some rows")
			}
			_ = r.Task().Sleep(time.Hour)
			switch how {
			case "other-error":
				return io.ErrClosedPipe
			case "own-answer":
				_, err := w.WriteString("from the cache")
				return err
			default:
				return nil
			}
		})
		for _, path := range []string{"/std/held-back", "/std/proxy", "/loop/nothing", "/loop/other-error"} {
			s.dial(httpHead("GET "+path)).want(503, "the request took too long\n")
		}
		for _, path := range []string{"/std/flushed", "/loop/flushed"} {
			_, err := httpNextBody(s.dial(httpHead("GET " + path)).in)
			s.wantErr(err, io.ErrUnexpectedEOF)
		}
		s.dial(httpHead("GET /loop/own-answer")).want(200, "from the cache")
	})
}

func TestStreamThatATimeoutHasEndedCannotSubscribe(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		topics, err := server.NewTopics(server.TopicsConfig{})
		s.Must(err)
		subscribed := make(chan error, 1)
		s.handle("/", server.Timeout(time.Second)(func(w *server.Response, r *server.Request) error {
			stream, err := w.Events()
			if err == nil {
				err = r.Task().Offload(func(context.Context) error { time.Sleep(2 * time.Second); return nil })
				subscribed <- stream.Subscribe(topics, "news")
			}
			return err
		}))
		s.dial(httpHead("GET /"))
		s.wantErr(rig.Receive(s, subscribed), http.ErrHandlerTimeout)
	})
}
