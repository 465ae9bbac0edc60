package server_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server"
)

// offloaded runs all of h on another goroutine.
func offloaded(h server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		return r.Task().Offload(func(context.Context) error { return h(w, r) })
	}
}

// blockingOn runs h on another goroutine, and holds the loop until that has returned.
func blockingOn(h server.HandlerFunc) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		done := make(chan error)
		go func() { done <- h(w, r) }()
		return <-done
	}
}

// postOn returns a handler that posts its body to a server, and answers with the hash that this found.
func postOn(s *httpSite) server.HandlerFunc {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			fmt.Fprintf(w, "%x", sha256.Sum256(body))
		}
	}))
	s.Cleanup(upstream.Close)
	return func(w *server.Response, r *server.Request) error {
		response, err := upstream.Client().Post(upstream.URL, "text/plain", r.Body())
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(w, response.Body)
		return err
	}
}

func TestBodyCanBeGivenToNetHTTPsClient(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		s := h2Start(r, server.Config{})
		s.handle("/post", offloaded(postOn(s.httpSite)))
		plain := httpStart(r, server.Config{}, "127.0.0.1:0", offloaded(postOn(s.httpSite)))
		for _, size := range []int{0, 5, 3 << 20} {
			body := strings.Repeat("abcdefg", size)[:size]
			want := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
			s.equal("HTTP/2", s.ask("POST", "/post", strings.NewReader(body)).text, want)
			s.equal("a length", plain.do(plain.client(), plain.request("POST", "/", strings.NewReader(body))).text, want)
			s.equal("chunks", plain.do(plain.client(), plain.request("POST", "/", io.MultiReader(strings.NewReader(body)))).text, want)
		}
		s.wantNoFailureLogged()
	})
}

func TestHandlerThatBlocksOnAReaderOfItsBodyDoesNotHang(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		s.handle("/post", postOn(s))
		c := s.dial(httpPost("/post", "all here"))
		c.want(200, fmt.Sprintf("%x", sha256.Sum256([]byte("all here"))))
		s.equal("status", c.send(httpHead("POST /post", httpLength(10))+"half.").reply().StatusCode, 500)
		s.AwaitLog("inside Offload")
		s.dial(httpHead("GET /hello")).want(200, "hello")
	})
}

func TestAnotherGoroutineCanReadAndAnswerARequest(t *testing.T) {
	answer := func(w *server.Response, r *server.Request) error {
		var order struct{ Count int }
		if err := json.NewDecoder(r.Body()).Decode(&order); err != nil {
			return err
		}
		w.Header().Set("A", "1")
		w.Header().Add("A", w.Header().Get("A")+"2")
		w.Trailer().Set("T", "3")
		w.SetStatus(http.StatusAccepted)
		_, err := fmt.Fprint(w, r.PathValue("id"), r.Query(), r.Header("X"), order, r.Context().Err(), w.Status(), w.Committed())
		return errors.Join(err, w.Flush())
	}
	inTask := func(w *server.Response, r *server.Request) error {
		_, err := scheduler.Go(r.Context(), r.Task().Loop(), func(*scheduler.Task) (int, error) { return 0, answer(w, r) }).Await(r.Task())
		return err
	}
	httpEach(t, server.Config{Debug: true}, func(s *httpSite) {
		s.handle("/goroutine/{id}", offloaded(answer))
		s.handle("/task/{id}", inTask)
		c := s.dial("")
		for _, path := range []string{"/goroutine/7?q=1", "/task/7?q=1"} {
			reply := c.send(httpHead("POST "+path, "X: x", httpLength(11))+`{"Count":2}`).want(202, "7map[q:[1]]x{2} <nil> 202 false")
			s.equal("fields", fmt.Sprint(reply.Header["A"], reply.Trailer), "[1 12] map[T:[3]]")
		}
		s.wantNoFailureLogged()
	})
}

func TestMiddlewareCanRunTheHandlerOnAGoroutine(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.use(offloaded)
		c := s.dial(httpPost("/echo", "mine") + httpHead("GET /nowhere"))
		c.want(200, "mine")
		c.want(404, "Not Found\n")
	})
}

func TestReadsAndHeaderChangesNeedNothingOfABlockedLoop(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/{id}", func(w *server.Response, r *server.Request) error {
			start := make([]byte, 1)
			err := blockingOn(func(w *server.Response, r *server.Request) error {
				w.Header().Set("Order", "first")
				return errors.Join(r.Context().Err(), w.SetCookie(&http.Cookie{Name: "id", Value: r.PathValue("id")}))
			})(w, r)
			if err == nil {
				err = offloaded(func(_ *server.Response, r *server.Request) error {
					_, err := io.ReadFull(r.Body(), start)
					return err
				})(w, r)
			}
			w.Header().Add("Order", "second")
			rest, restErr := r.ReadBody()
			return errors.Join(err, restErr, w.Text(200, string(start)+"|"+string(rest)))
		})
		reply := s.dial(httpPost("/7", "abc")).want(200, "a|bc")
		s.equal("fields", fmt.Sprint(reply.Header["Order"], reply.Header["Set-Cookie"]), "[first second] [id=7]")
	})
}

func TestGoroutinesEventsArriveWhole(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		const senders, size = 4, 200 << 10
		s.handle("/", offloaded(func(w *server.Response, _ *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			var all sync.WaitGroup
			for i := range senders {
				all.Go(func() {
					if err := stream.Send(server.Event{Data: strings.Repeat(fmt.Sprint(i), size)}); err != nil {
						s.Error(err)
					}
				})
			}
			all.Wait()
			return nil
		}))
		body := s.dial(httpHead("GET /")).reply().text
		for i := range senders {
			if !strings.Contains(body, "data: "+strings.Repeat(fmt.Sprint(i), size)+"\n\n") {
				s.Errorf("event %d is not whole", i)
			}
		}
	})
}

func TestSendThatAGoroutineLeavesWithABlockedLoopFollowsTheOneUnderWay(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		large := strings.Repeat("a", 8<<20)
		s.handle("/", func(w *server.Response, r *server.Request) error {
			task := r.Task()
			begun, begin := scheduler.NewFuture[int](task.Loop())
			first := scheduler.Go(task.Context(), task.Loop(), func(*scheduler.Task) (int, error) {
				_, err := w.WriteString(large[:1]) // a first write does not await
				begin(0, err)
				return w.WriteString(large[1:])
			})
			_, begunErr := begun.Await(task)
			leftErr := blockingOn(func(w *server.Response, _ *server.Request) error {
				_, second := w.WriteString("b")
				_, third := w.WriteString("c")
				return errors.Join(second, third)
			})(w, r)
			_, lastErr := w.WriteString("d")
			_, firstErr := first.Await(task)
			return errors.Join(begunErr, leftErr, lastErr, firstErr)
		})
		body := s.dial(httpHead("GET /")).reply().text
		s.equal("what follows the large write", strings.TrimPrefix(body, large), "bcd")
	})
}

func TestAwaitFromAnotherGoroutineOrACallbackSaysWhatToDo(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			task := r.Task()
			offLoop := task.Offload(func(context.Context) error { return task.Sleep(time.Hour) })
			failed, settle := scheduler.NewFuture[int](task.Loop())
			task.Loop().NextTick(func() { _, err := r.ReadBody(); settle(0, err) })
			_, inCallback := failed.Await(task)
			if !strings.Contains(fmt.Sprint(offLoop), "return the result from Offload") || !strings.Contains(fmt.Sprint(inCallback), "scheduler.Go") {
				s.Errorf("got %v, and %v", offLoop, inCallback)
			}
			return httpHello(w, r)
		})
		s.dial(httpHead("GET /")).want(200, "hello")
		s.AwaitLog("another goroutine cannot await")
	})
}

func TestWorkersLocalFromAnotherGoroutineIsLogged(t *testing.T) {
	hits := cluster.NewLocal(func(*cluster.Worker) int { return 7 })
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", offloaded(func(w *server.Response, r *server.Request) error { return w.JSON(200, *hits.Get(r.Worker())) }))
		s.dial(httpHead("GET /")).want(200, "7")
		s.AwaitLog("Local was used from another goroutine")
	})
}

func TestHandlersAndHooksMayLockTheirThread(t *testing.T) {
	const size = 24 << 20
	cfg := server.Config{OnStart: func(t *scheduler.Task, _ *cluster.Worker) error {
		runtime.LockOSThread()
		return t.Sleep(time.Millisecond)
	}}
	rig.Real(t, func(r *rig.Rig) {
		s := httpStart(r, cfg, "127.0.0.1:0", nil)
		s.AwaitLog("locked to its thread")
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			_, err := w.Write(make([]byte, size))
			return err
		})
		s.onLoop(runtime.LockOSThread) // and the loop stays so
		c := s.dial(httpHead("GET /") + httpHead("GET /hello"))
		s.equal("size", len(c.reply().text), size)
		c.want(200, "hello")
	})
}

func TestSendsOfACallbackAndOfAnAwaitedGoroutineLeaveNoGap(t *testing.T) {
	middle := func(w *server.Response, _ *server.Request) error { _, err := w.WriteString("middle,"); return err }
	httpEach(t, server.Config{}, func(s *httpSite) {
		for path, h := range map[string]server.HandlerFunc{
			"/goroutine": blockingOn(middle),
			"/callback": func(w *server.Response, r *server.Request) error {
				r.Task().Loop().NextTick(func() { _ = middle(w, r) })
				return r.Task().Sleep(0)
			},
			"/too-much": blockingOn(func(w *server.Response, _ *server.Request) error {
				_, _ = w.Write(make([]byte, 17<<20))
				return nil
			}),
		} {
			s.handle(path, func(w *server.Response, r *server.Request) error {
				_, _ = w.WriteString("head,")
				err := h(w, r)
				_, _ = w.WriteString("tail")
				return err
			})
		}
		s.handle("/whole", blockingOn(func(w *server.Response, _ *server.Request) error { return w.JSON(403, "no") }))
		c := s.dial(httpHead("GET /goroutine") + httpHead("GET /callback") + httpHead("GET /whole") + httpHead("GET /too-much"))
		c.want(200, "head,middle,tail")
		c.want(200, "head,middle,tail")
		c.want(403, `"no"`)
		_, err := httpNextBody(c.in)
		s.wantErr(err, io.ErrUnexpectedEOF)
	})
}

func TestGoroutineCanReplyUnderALockThatTheLoopWaitsFor(t *testing.T) {
	page := strings.Repeat("x", 1<<20)
	rig.Real(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		var mu sync.Mutex
		locked, wanted := make(chan struct{}, 1), make(chan struct{}, 1)
		underLock := func(w io.Writer) {
			mu.Lock()
			defer mu.Unlock()
			locked <- struct{}{}
			<-wanted
			for piece := range slices.Chunk([]byte(page), 1000) { // as a template does
				_, _ = w.Write(piece)
			}
		}
		s.handle("/offload", offloaded(func(w *server.Response, _ *server.Request) error { underLock(w); return nil }))
		s.handle("/std", server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { underLock(w) })))
		s.handle("/loop", func(w *server.Response, r *server.Request) error {
			wanted <- struct{}{}
			mu.Lock()
			defer mu.Unlock()
			return httpHello(w, r)
		})
		for _, path := range []string{"/offload", "/std"} {
			c := s.dial(httpHead("GET " + path))
			rig.Receive(s, locked)
			s.dial(httpHead("GET /loop")).want(200, "hello")
			c.want(200, page)
		}
	})
}
