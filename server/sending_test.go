package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

// underLock is middleware that holds a lock. Where a handler would find it taken, and hang its loop, the test fails.
func underLock(r *rig.Rig, returned chan<- struct{}) server.Middleware {
	var mu sync.Mutex
	return func(next server.HandlerFunc) server.HandlerFunc {
		return func(w *server.Response, req *server.Request) error {
			if !mu.TryLock() {
				r.Error("a handler awaited with the lock held")
				return next(w, req)
			}
			defer func() {
				mu.Unlock()
				returned <- struct{}{}
			}()
			return next(w, req)
		}
	}
}

// wholeSenders each send doc in quotes, as one piece.
func wholeSenders(doc string) map[string]server.HandlerFunc {
	quoted := `"` + doc + `"`
	return map[string]server.HandlerFunc{
		"/json":    func(w *server.Response, _ *server.Request) error { return w.JSON(200, doc) },
		"/text":    func(w *server.Response, _ *server.Request) error { return w.Text(200, quoted) },
		"/encoder": func(w *server.Response, _ *server.Request) error { return json.NewEncoder(w).Encode(doc) },
	}
}

func TestReplyUnderALockDoesNotAwaitItsClient(t *testing.T) {
	const most = 1 << 20
	for name, size := range map[string]int{"100 KiB": 100 << 10, "Max": most - len("\"\"\n")} {
		t.Run(name, func(t *testing.T) {
			h2Each(t, server.Config{Watermarks: backpressure.Watermarks{Max: most}}, func(s *h2Site) {
				doc, returned := strings.Repeat("x", size), make(chan struct{}, 64)
				sem, err := semaphore.New(semaphore.Config{Limit: 64})
				s.Must(err)
				lock := underLock(s.Rig, returned)
				for path, h := range wholeSenders(doc) {
					s.handle(path, lock(server.Guard(sem)(h)))
				}
				for path := range wholeSenders(doc) {
					get := httpHead("GET " + path)
					pipelined := s.dialTo(s.plain.Addr()).send(get + get)
					secure, stream := s.secure().send(get), s.open(s.request("GET", path, nil))
					for range 3 { // before any client reads
						rig.Receive(s, returned)
					}
					for _, reply := range []httpReply{pipelined.reply(), pipelined.reply(), secure.reply(), s.finish(stream)} {
						s.equal(path, strings.TrimSpace(reply.text), `"`+doc+`"`)
					}
					rig.Receive(s, returned)
				}
				s.Eventually("the permits' return", func() bool { return sem.Stats().InUse == 0 })
			})
		})
	}
}

func TestReplyOfExactlyMaxFollowsAContinueAndALongHead(t *testing.T) {
	cfg := server.Config{Watermarks: backpressure.Watermarks{High: 1 << 10, Max: len(httpPayload())}}
	httpEach(t, cfg, func(s *httpSite) {
		returned := make(chan error, 1)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			_, err := r.ReadBody()
			s.Must(err)
			w.Header().Set("X-Long", strings.Repeat("x", 2<<10)) // which fills the output by itself
			_, err = w.WriteString(httpPayload())
			returned <- err
			return err
		})
		c := s.dial(httpHead("POST /", httpLength(1), "Expect: 100-continue"))
		c.want(100, "")
		c.send("x")
		s.Must(rig.Receive(s, returned))
		c.want(200, httpPayload())
		c.wantAlive()
	})
}

func TestGuardsPermitCoversTheSending(t *testing.T) {
	read := func(s *h2Site, body io.Reader, _ io.Closer) { s.wantNext(body, httpPayload()) }
	leave := func(_ *h2Site, _ io.Reader, client io.Closer) { client.Close() }
	for name, end := range map[string]func(*h2Site, io.Reader, io.Closer){"the client reads": read, "the client leaves": leave} {
		t.Run(name, func(t *testing.T) {
			h2Virtual(t, server.Config{}, func(s *h2Site) {
				sem, err := semaphore.New(semaphore.Config{Limit: 1})
				s.Must(err)
				s.handle("/", server.Guard(sem)(func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()) }))
				check := func(body io.Reader, client io.Closer) {
					time.Sleep(time.Second)
					s.equal("permits while the client is behind", sem.Stats().InUse, 1)
					end(s, body, client)
					time.Sleep(time.Second)
					s.equal("permits afterwards", sem.Stats().InUse, 0)
				}
				for _, connection := range []string{"Connection: keep-alive", "Connection: close"} {
					c := s.dialTo(s.plain.Addr()).send(httpHead("GET /", connection))
					check(c.head().Body, c)
				}
				stream := s.open(s.request("GET", "/", nil))
				check(stream.Body, stream.Body)
			})
		})
	}
}

func TestPanicAfterAWholeReplyLosesNeitherItNorThePermit(t *testing.T) {
	h2Each(t, server.Config{}, func(s *h2Site) {
		sem, err := semaphore.New(semaphore.Config{Limit: 2})
		s.Must(err)
		s.handle("/", server.Guard(sem)(func(w *server.Response, _ *server.Request) error {
			s.Must(w.Text(200, httpPayload()))
			panic("late")
		}))
		s.secure().send(httpHead("GET /")).want(200, httpPayload())
		s.equal("on HTTP/2", s.get("/").text, httpPayload())
		s.equal("permits", sem.Stats().InUse, 0)
	})
}

func TestAccessLogWaitsForAReplyThatWasQueuedWhole(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", server.AccessLog(nil)(func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()) }))
		c := s.dial(httpHead("GET /"))
		time.Sleep(3500 * time.Millisecond)
		s.Reset(c.Client)
		s.AwaitLog("cut=true")
		s.AwaitLog("duration=3.")
	})
}

func TestJSONWithoutRoomIsRefusedEvenIfTheHandlerIgnoresThat(t *testing.T) {
	useBudget(t, 1<<20)
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			_ = w.JSON(200, strings.Repeat("x", 2<<20))
			return nil
		})
		c := s.dial(httpHead("GET /"))
		s.equal("status", c.reply().StatusCode, http.StatusServiceUnavailable)
		s.AwaitLog("memory budget")
		c.wantAlive()
	})
}
