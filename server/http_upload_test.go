package server_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func httpCopy(w *server.Response, r *server.Request) error {
	_, err := io.Copy(w, r.Body())
	return err
}

func TestChunkedUploadDeliversItsTrailersAfterTheBody(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			early := r.Trailers().Get("Sum")
			_, _ = r.ReadBody() // the second call gives the same
			body, err := r.ReadBody()
			return errors.Join(err, w.Text(200, early+"|"+string(body)+"|"+r.Trailers().Get("Sum")+"|"+r.Header("Sum")))
		})
		c := s.dial(httpHead("POST /", httpChunked) + httpChunk("ab") + httpChunk("c") + "0\r\nSum: 6\r\n\r\n")
		c.want(200, "|abc|6|")
		c.send(httpPost("/", "d")).want(200, "|d||")
	})
}

func TestHeaderSurvivesALargeUpload(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/{name}", func(w *server.Response, r *server.Request) error {
			_, err := io.Copy(io.Discard, r.Body())
			return errors.Join(err, w.Text(200, r.PathValue("name")+r.Header("Host")))
		})
		s.dial(httpPost("/up", httpPayload())).want(200, "uptest")
	})
}

func TestContinueIsSentOnlyWhenTheHandlerReads(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			return errors.Join(w.Inform(http.StatusProcessing), httpEcho(w, r))
		})
		c := s.dial(httpHead("POST /", httpLength(2), "Expect: 100-continue"))
		c.want(102, "")
		s.equal("interim", c.rawHead(), "HTTP/1.1 100 Continue\r\n\r\n")
		c.send("ab").want(200, "ab")
		c.wantAlive()
	})
}

func TestRefusedExpectationIsAnsweredAndClosed(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 1}, func(s *httpSite) {
		s.handle("/stream", httpStream)
		for path, status := range map[string]int{"/echo": 413, "/hello": 200, "/stream": 200, "/missing": 404} {
			s.dial(httpHead("POST "+path, httpLength(2), "Expect: 100-continue")).wantLast(status)
		}
	})
}

func TestIgnoredBodyIsNeverTakenForARequest(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/stream", httpStream)
		inner := httpHead("GET /missing")
		c := s.dial(httpHead("POST /hello", httpLength(len(inner))))
		c.want(200, "hello")
		c.send(inner).wantAlive()

		s.dial(httpHead("POST /hello", httpChunked) + httpChunk(inner) + httpChunk("")).wantLast(200)
		s.dial(httpHead("POST /hello", httpLength(1<<30)) + inner).wantLast(200)
		c = s.dial(httpHead("POST /stream", httpLength(1<<30)) + inner)
		c.want(200, "one two")
		c.wantEOF()
	})
}

func TestClientStillUploadingReadsTheRefusal(t *testing.T) {
	httpEach(t, server.Config{MaxBodyBytes: 10}, func(s *httpSite) {
		const pieces = 8 // more than the kernel buffers
		c := s.dial(httpHead("POST /echo", httpLength(pieces*len(httpPayload()))))
		for range pieces {
			c.send(httpPayload())
		}
		c.wantLast(413)
	})
}

func TestUploadCutShortGivesUnexpectedEOFAnd400(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		results := make(chan error, 1)
		s.handle("/", func(_ *server.Response, r *server.Request) error {
			_, err := io.ReadAll(r.Body())
			results <- err
			return err
		})
		for _, request := range []string{
			httpHead("POST /", httpLength(3)) + "ab",
			httpHead("POST /", httpChunked) + httpChunk("ab"),
			httpHead("POST /", httpChunked) + "0\r\nSum: 1\r\n",
		} {
			c := s.dial(request)
			s.Must(c.CloseWrite())
			s.wantErr(rig.Receive(s, results), io.ErrUnexpectedEOF)
			c.wantLast(400)
		}
		s.wantNoFailureLogged()
	})
}

func TestHandlerThatDoesNotReadHoldsUpTheUpload(t *testing.T) {
	httpVirtual(t, server.Config{MaxBodyBytes: 1, BodyTimeout: time.Second}, func(s *httpSite) {
		const pieces = 4
		gate := s.gate()
		s.handle("/", gate.before(func(w *server.Response, r *server.Request) error {
			n, err := io.Copy(io.Discard, r.Body())
			return errors.Join(err, w.JSON(200, n>>20))
		}))
		c := s.dial(httpHead("POST /", httpLength(pieces<<20)))
		var sent atomic.Int64
		go func() {
			for range pieces {
				n, _ := io.WriteString(c, httpPayload()) // a failure shows in the reply
				sent.Add(int64(n))
			}
		}()
		time.Sleep(10 * time.Second) // the wait is not the client's fault, so it is no timeout
		s.equal("bytes taken", sent.Load(), int64(0))
		gate.open()
		c.want(200, "4")
	})
}

func TestReadBodyAfterAFailureNeverReturnsOnlyTheTail(t *testing.T) {
	httpVirtual(t, server.Config{MaxBodyBytes: 2000}, func(s *httpSite) {
		s.handle("/again", func(w *server.Response, r *server.Request) error {
			_, _ = r.ReadBody() // as middleware that logs bodies might
			return httpEcho(w, r)
		})
		s.handle("/raise", func(w *server.Response, r *server.Request) error {
			_, _ = r.ReadBody() // too large
			r.SetMaxBodyBytes(1 << 20)
			return httpEcho(w, r)
		})
		s.handle("/impatient", func(w *server.Response, r *server.Request) error {
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			_ = r.Task().With(ctx, func() error { _, err := r.ReadBody(); return err }) // too slow
			return httpEcho(w, r)
		})
		body := strings.Repeat("x", 3900)
		s.equal("status", s.dial(httpHead("POST /again", httpChunked)+httpChunk(body)+httpChunk("")).reply().StatusCode, 413)
		s.dial(httpHead("POST /raise", httpChunked)+httpChunk(body)+httpChunk("")).want(200, body)
		c := s.dial(httpHead("POST /impatient", httpLength(4)) + "ab")
		time.Sleep(2 * time.Second)
		c.send("cd").want(200, "abcd")
	})
}

func TestBorrowedBodyIsWholeAtEverySizeAndShowsNoOther(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			body, err := r.BorrowBody()
			return errors.Join(err, w.Bytes(200, "text/plain", body[:cap(body)]))
		})
		c := s.dial("")
		for i, size := range []int{300 << 10, 64<<10 + 1, 1 << 10, 900, 1} {
			body := strings.Repeat(string(rune('a'+i)), size)
			c.send(httpPost("/", body)).want(200, body)
			c.send(httpHead("POST /", httpChunked)+httpChunk(body)+httpChunk("")).want(200, body)
		}
	})
}

func TestReadBodyIsTheCallersEvenAfterItWasBorrowed(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		var first []byte
		s.handle("/", func(w *server.Response, r *server.Request) error {
			_, err := r.BorrowBody()
			if first == nil && err == nil {
				first, err = r.ReadBody()
			}
			return errors.Join(err, w.Bytes(200, "text/plain", first))
		})
		c := s.dial("")
		for _, body := range []string{"first", "later", "again"} {
			c.send(httpPost("/", body)).want(200, "first")
		}
	})
}
