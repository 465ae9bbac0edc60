package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestHTTPHandlerContextEndsWithItsClientOrItsReturn(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.stdGate()
		s.stdMount(stdDo(stdEcho, gate.wait, stdSay("!")))
		for request, reply := range map[string]string{stdGet: "!", httpPost("/", "abc"): "abc!", stdChunkedPost: "abcde!"} {
			for _, event := range []string{"return", "half-close", "reset"} {
				c := s.dial(request)
				r := gate.awaitHandler()
				ctx := r.Context()
				s.Must(ctx.Err())
				s.equal("local address", fmt.Sprint(ctx.Value(http.LocalAddrContextKey)), c.RemoteAddr().String())
				s.equal("remote address", r.RemoteAddr, c.LocalAddr().String())
				s.equal("worker", server.WorkerOf(r), s.srv.Workers()[0])
				switch event {
				case "half-close":
					s.Must(c.CloseWrite())
					rig.Receive(s, ctx.Done())
				case "reset":
					s.Reset(c.Client)
					rig.Receive(s, ctx.Done())
				}
				if gate.pass(); event != "reset" {
					c.want(200, reply)
					c.Close()
				}
				s.wantErr(ctx.Err(), context.Canceled)
			}
		}
		s.wantNoFailureLogged()
	})
}

// net/http's client fails with its context's cause, which handlers test for context.Canceled.
func TestCauseOfAClientThatLeftMatchesCanceled(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		contexts := make(chan context.Context, 1)
		h := server.FromHTTP(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hijacked" {
				conn, _, err := http.NewResponseController(w).Hijack()
				if err != nil {
					panic(err)
				}
				defer conn.Close()
			}
			contexts <- r.Context()
			<-r.Context().Done()
		}))
		s.handle("/", h)
		s.handle("/derived", func(w *server.Response, r *server.Request) error { return h.ServeContext(r.Context(), w, r) })
		for _, event := range []string{"close /", "reset /", "close /derived", "reset /derived", "reset /hijacked"} {
			how, path, _ := strings.Cut(event, " ")
			c := s.dial(httpHead("GET " + path))
			ctx := rig.Receive(s, contexts)
			if how == "reset" {
				s.Reset(c.Client)
			} else {
				c.Close()
			}
			rig.Receive(s, ctx.Done())
			if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
				s.Errorf("%s: the cause is %q", event, cause)
			}
		}
	})
}

func TestCloseNotifyHearsOfAClientThatLeft(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		notices := make(chan (<-chan bool), 1)
		s.stdMount(stdDo(func(w http.ResponseWriter, _ *http.Request) {
			notices <- w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
		}, stdAwaitCancel))
		c := s.dial(stdGet)
		gone := rig.Receive(s, notices)
		s.equal("early notices", len(gone), 0)
		c.Close()
		rig.Receive(s, gone)
	})
}

func TestKeptRequestAndWriterAreUntouchedByLaterRequests(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		requests, writers := make(chan *http.Request, 4), make(chan http.ResponseWriter, 4)
		s.stdMount(func(w http.ResponseWriter, r *http.Request) { requests <- r; writers <- w })
		c := s.dial(httpHead("POST /aaa?b=c", "X: first", "Y: 1", httpLength(3)) + "abc")
		c.want(200, "")
		r, w := rig.Receive(s, requests), rig.Receive(s, writers)
		r.Header.Add("X", "added")
		c.send(httpHead("HEAD /hello?e=f", "Z: later", "W: 2")).head()
		c.send(httpHead("PUT /zzzz?e=f", "X: later", "Y: 2", httpLength(3))+"def").want(200, "")

		s.equal("request", fmt.Sprintln(r.Method, r.Host, r.URL, r.Header), "POST test /aaa?b=c map[Content-Length:[3] X:[first added] Y:[1]]\n")
		_, err := r.Body.Read(make([]byte, 1))
		s.wantErr(err, http.ErrBodyReadAfterClose)
		if _, err := io.WriteString(w, "late"); err == nil {
			s.Error("a write after the return was accepted")
		}
		c.wantAlive()
		c.Close()
	})
}

func TestMultipartFilesAreRemovedHoweverTheHandlerEnds(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	httpEach(t, server.Config{}, func(s *httpSite) {
		files := func() int {
			entries, err := os.ReadDir(dir)
			s.Must(err)
			return len(entries)
		}
		gate := s.stdGate()
		s.stdMount(func(w http.ResponseWriter, r *http.Request) {
			err := r.ParseMultipartForm(1)
			if gate.wait(w, r); err != nil || r.URL.Path == "/panic" {
				panic("broken")
			}
		})
		for request, status := range map[string]int{stdMultipart: 200, "POST /panic" + stdMultipart[len("POST /"):]: 500} {
			c := s.dial(request)
			gate.awaitHandler()
			s.equal("files in the handler", files(), 1)
			gate.pass()
			s.equal("status", c.reply().StatusCode, status)
			s.equal("files after it", files(), 0)
			c.Close()
		}
	})
}

func TestHTTPHandlerPanicOrGoexitCostsOneRequest(t *testing.T) {
	httpEach(t, server.Config{MaxGoroutines: 1}, func(s *httpSite) {
		s.stdMount(stdSay("fine"))
		s.handle("/abort", server.FromHTTP(http.HandlerFunc(stdAbort)))
		s.handle("/panic", server.FromHTTP(stdDo(stdSet("A", "1"), stdSay("lost"), stdPanic)))
		s.handle("/exit", server.FromHTTP(stdDo(func(http.ResponseWriter, *http.Request) { runtime.Goexit() })))
		s.dial(httpHead("GET /abort")).wantEOF()
		s.wantNoFailureLogged()

		c := s.dial(httpHead("GET /panic") + httpHead("GET /exit") + stdGet)
		s.equal("the handler's field", c.want(500, "Internal Server Error\n").Header.Get("A"), "")
		c.want(500, "Internal Server Error\n")
		c.want(200, "fine")
		s.AwaitLog("stdPanic")
		s.AwaitLog("Goexit")
		c.Close()
	})
}
