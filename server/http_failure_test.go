package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func httpFail(err error) server.HandlerFunc {
	return func(*server.Response, *server.Request) error { return err }
}

func TestReturnedErrorBecomesAStatusAndLeaksNothing(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/wrapped", httpFail(fmt.Errorf("row 7: %w", server.Error(409, "taken"))))
		s.handle("/bare", httpFail(server.Error(403, "")))
		s.handle("/plain", httpFail(errors.New("the password is hunter2")))
		s.handle("/not-an-error", httpFail(server.Error(200, "hunter2")))
		s.handle("/status", func(w *server.Response, _ *server.Request) error { return w.Text(42, "hunter2") })
		s.handle("/json", func(w *server.Response, _ *server.Request) error { return w.JSON(200, make(chan int)) })
		c := s.dial(httpHead("GET /wrapped") + httpHead("GET /bare"))
		c.want(409, "taken\n")
		c.want(403, "Forbidden\n")
		s.wantNoFailureLogged()
		for _, path := range []string{"/plain", "/not-an-error", "/status", "/json"} {
			c.send(httpHead("GET "+path)).want(500, "Internal Server Error\n")
			s.AwaitLog("method=GET path=" + path)
		}
		s.AwaitLog("the password is hunter2")
	})
}

func TestErrorDropsTheFieldsOfTheBodyThatWasNotSent(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			for _, name := range []string{"Content-Type", "Content-Encoding", "Content-Length", "ETag", "Trailer", "Retry-After"} {
				w.Header().Set(name, "1")
			}
			return server.Error(429, "later")
		})
		s.equal("head", s.dial(httpHead("GET /")).rawHead(), "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\n"+
			"X-Content-Type-Options: nosniff\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: 6\r\n\r\n")
	})
}

func TestFailureInMidResponseShowsToTheClient(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return errors.New("broken") },
		"panic":  func() error { panic("broken") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				gate := s.gate()
				s.handle("/", func(w *server.Response, r *server.Request) error {
					w.Header().Set("Content-Length", r.RawQuery())
					return errors.Join(httpStream(w, r), gate.wait(r), fail())
				})
				old := s.dial("GET / HTTP/1.0\r\n\r\n").head()
				gate.open()
				if _, err := io.ReadAll(old.Body); err == nil {
					s.Fatal("a body that the close delimits was cut without a reset")
				}
				for _, request := range []string{"GET /", "GET /?8"} {
					body, err := io.ReadAll(s.dial(httpHead(request) + httpHead("GET /hello")).head().Body)
					s.wantErr(err, io.ErrUnexpectedEOF)
					s.equal("body", string(body), "one two")
				}
				s.AwaitLog("handler failed")
			})
		})
	}
}

func TestBodyShorterThanItsLengthIsAFailure(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			if w.Header().Set("Content-Length", "8"); r.RawQuery() == "nothing" {
				return nil
			}
			return httpStream(w, r)
		})
		c := s.dial(httpHead("GET /?nothing") + httpHead("GET /") + httpHead("GET /hello"))
		s.equal("status", c.reply().StatusCode, 500)
		c.rawHead()
		s.equal("rest", c.rest(), "one two")
		s.AwaitLog("wrote 7 of the 8 bytes")
	})
}

func TestCrashCostsOneConnectionAndIsLoggedWithItsStack(t *testing.T) {
	for logged, crash := range map[string]func(){
		"hunter2": func() { panic(server.Error(400, "hunter2")) },
		"Goexit":  runtime.Goexit,
	} {
		t.Run(logged, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				s.handle("/", func(_ *server.Response, r *server.Request) error {
					_, err := r.ReadBody()
					crash()
					return err
				})
				other := s.dial("")
				for _, body := range []string{"", httpPayload()} { // before any await, and after some
					s.equal("body", s.dial(httpPost("/", body)+httpHead("GET /hello")).wantLast(500).text, "Internal Server Error\n")
					other.wantAlive()
				}
				s.AwaitLog(logged)
				s.AwaitLog("http_failure_test.go")
			})
		})
	}
}

func TestFailureOnAUnixSocketIsLogged(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		dir, err := os.MkdirTemp("", "rota") // t.TempDir's names can outgrow a socket's address
		r.Must(err)
		r.Cleanup(func() { os.RemoveAll(dir) })
		s := httpStart(r, server.Config{}, "unix:"+filepath.Join(dir, "s"), httpFail(errors.New("broken")))
		s.dial(httpHead("GET /")).want(500, "Internal Server Error\n")
		s.AwaitLog("error=broken")
	})
}

func TestContextEndsWithItsOwnRequest(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		contexts := make(chan context.Context, 2)
		s.handle("/", func(_ *server.Response, r *server.Request) error {
			contexts <- r.Context()
			return r.Context().Err()
		})
		gate := s.gate()
		s.handle("/slow", gate.before(httpHello))
		c := s.dial(strings.Repeat(httpHead("GET /"), 2) + httpHead("GET /slow"))
		for range 2 {
			c.want(200, "")
			rig.Receive(s, rig.Receive(s, contexts).Done())
		}
		gate.open()
	})
}

func TestResetCancelsTheHandlerAndIsNotLogged(t *testing.T) {
	for name, wait := range map[string]server.HandlerFunc{
		"sleeping": func(_ *server.Response, r *server.Request) error { return r.Task().Sleep(2 * rig.Patience) },
		"reading":  httpCopy,
		"writing":  httpEndless,
	} {
		t.Run(name, func(t *testing.T) {
			httpEach(t, server.Config{}, func(s *httpSite) {
				results := make(chan error, 1)
				s.handle("/", func(w *server.Response, r *server.Request) (err error) {
					defer func() { results <- err }()
					return errors.Join(w.Flush(), wait(w, r))
				})
				c := s.dial(httpHead("POST /", httpLength(1)))
				c.rawHead()
				s.Reset(c.Client)
				if rig.Receive(s, results) == nil {
					s.Fatal("the handler was not told")
				}
				s.dial("").wantAlive()
				s.wantNoFailureLogged()
			})
		})
	}
}

func TestHalfCloseCancelsAHandlerThatOptedIn(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate, contexts := s.gate(), make(chan context.Context, 2)
		s.handle("/", func(_ *server.Response, r *server.Request) error {
			contexts <- r.Context()
			r.CancelOnHalfClose()
			return gate.wait(r)
		})
		c := s.dial(strings.Repeat(httpHead("GET /"), 2) + httpHead("GET /hello"))
		gate.awaitHandler()
		s.Must(c.CloseWrite())
		for range 2 { // the second opts in after the FIN
			rig.Receive(s, rig.Receive(s, contexts).Done())
			c.want(400, "the client closed the connection\n")
		}
		c.want(200, "hello")
		s.wantNoFailureLogged()
	})
}

func TestErrorDropsTheDigestAndTheFieldsThatLetACDNCacheIt(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.Header().Set("CDN-Cache-Control", r.RawQuery())
			w.Header().Set("Surrogate-Control", r.RawQuery())
			w.Header().Set("Content-Digest", "of the body that was meant")
			return server.Error(404, "")
		})
		for set, want := range map[string]string{"max-age=3600": "", "no-store": "no-store"} {
			header := s.dial(httpHead("GET /?"+set)).want(404, "Not Found\n").Header
			s.equal("CDN-Cache-Control", header.Get("CDN-Cache-Control"), want)
			s.equal("Surrogate-Control", header.Get("Surrogate-Control"), want)
			s.equal("Content-Digest", header.Get("Content-Digest"), "")
		}
	})
}
