package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/server"
)

func httpStream(w *server.Response, _ *server.Request) error {
	_, _ = w.WriteString("one ") // the next write reports a failure
	_, _ = w.Write(nil)          // which must not pass for the last chunk
	_, err := w.WriteString("two")
	return err
}

func TestPlainResponseHasExactlyTheseBytes(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		c := s.dial(httpHead("GET /hello"))
		s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: 5\r\n\r\n")
		s.wantNext(c.in, "hello")
		c.wantAlive()
	})
}

func TestRequestSentAByteAtATimeIsServed(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		c := s.dial("")
		for _, b := range httpHead("POST /echo", httpChunked) + "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\n" {
			time.Sleep(10 * time.Millisecond)
			c.send(string(b))
		}
		c.want(200, "abc")
		c.wantAlive()
	})
}

func TestDateFollowsTheClock(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		c := s.dial("")
		for range 3 {
			time.Sleep(3100 * time.Millisecond)
			s.equal("Date", c.send(httpHead("GET /hello")).reply().Header.Get("Date"), time.Now().UTC().Format(http.TimeFormat))
		}
	})
}

func TestHTTP10ClosesUnlessAskedToKeepAlive(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.dial("GET /hello HTTP/1.0\r\n\r\n").wantLast(200)
		c := s.dial("GET /hello HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")
		s.equal("Connection", c.want(200, "hello").Header.Get("Connection"), "keep-alive")
		c.wantAlive()
	})
}

func TestHTTP10GetsAStreamWithoutChunksOrInterimResponses(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.Trailer().Set("Sum", "1")
			if err := w.Inform(http.StatusEarlyHints); err != nil {
				return err
			}
			return httpStream(w, r)
		})
		c := s.dial("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
		s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n")
		s.equal("body", c.rest(), "one two")
	})
}

func TestPipelinedRequestsAreAnsweredInOrderAroundAnAwait(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		const count = 400 // several turns' worth
		gate := s.gate()
		s.handle("/slow", gate.before(func(w *server.Response, r *server.Request) error { return w.Text(200, r.Header("Name")) }))
		c := s.dial(httpHead("GET /slow", "Name: first"))
		gate.awaitHandler()
		for i := range count {
			c.send(httpPost("/echo", fmt.Sprint(i)))
		}
		s.dial("").wantAlive()
		gate.open()
		c.want(200, "first")
		for i := range count {
			c.want(200, fmt.Sprint(i))
		}
	})
}

func TestNothingRunsAfterConnectionClose(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/bye", func(w *server.Response, _ *server.Request) error {
			w.Header().Set("Connection", "Close")
			return nil
		})
		s.handle("/never", func(*server.Response, *server.Request) error {
			s.Error("a request was served after Connection: close")
			return nil
		})
		s.dial(httpHead("GET /hello", "Connection: close") + httpHead("GET /never")).wantLast(200)
		s.dial(httpHead("GET /bye") + httpHead("GET /never")).wantLast(200)
	})
}

func TestEmptyLineAfterABodyIsIgnored(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		c := s.dial(httpPost("/echo", "a") + "\r\n")
		c.want(200, "a")
		c.send(httpPost("/echo", "b")+"\r\n").want(200, "b")
		s.Must(c.CloseWrite())
		c.wantEOF()
	})
}

func TestRequestsFollowedByAHalfCloseGetWholeResponses(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/big", gate.before(func(w *server.Response, _ *server.Request) error { return w.Text(200, httpPayload()) }))
		c := s.dial(httpHead("GET /big") + httpPost("/echo", "last"))
		s.Must(c.CloseWrite())
		gate.awaitHandler()
		gate.open()
		c.want(200, httpPayload())
		c.want(200, "last")
		c.wantEOF()
	})
}

func TestHeaderCutShortGets400(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		c := s.dial("GET /hello HTTP/1.1\r\nHo")
		s.Must(c.CloseWrite())
		c.wantLast(400)
	})
}

func TestAmbiguousFramingGets400AndAClose(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		for _, request := range []string{
			httpHead("POST /echo", httpLength(5), httpChunked) + "0\r\n\r\n",
			httpHead("POST /echo", httpLength(1), httpLength(2)) + "ab",
			httpHead("POST /echo", "Content-Length: +1") + "a",
			httpHead("POST /echo", "Content-Length : 1") + "a",
			httpHead("POST /echo", "Transfer-Encoding: chunked, chunked") + "0\r\n\r\n",
			httpHead("POST /echo", "Transfer-Encoding:", " chunked") + "0\r\n\r\n",
			"POST /echo HTTP/1.0\r\n" + httpChunked + "\r\n\r\n0\r\n\r\n",
			httpHead("POST /echo", httpChunked) + "1\r\nab\r\n0\r\n\r\n",
			httpHead("POST /echo", httpChunked) + "1\na\r\n0\r\n\r\n",
			httpHead("POST /echo", httpChunked) + "0x1\r\na\r\n0\r\n\r\n",
			httpHead("GET /hello", "Host: other"),
			httpHead("GET /%zz"),
			"GET /hello HTTP/1.1\r\n\r\n",
		} {
			s.Logf("%q", request)
			c := s.dial(httpHead("GET /hello") + request + httpHead("GET /hello"))
			c.want(200, "hello")
			c.wantLast(400)
		}
	})
}

func TestUnsupportedRequestsGetTheirOwnStatus(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.dial("GET /hello HTTP/2.0\r\nHost: test\r\n\r\n").wantLast(505)
		s.dial(httpHead("POST /echo", "Transfer-Encoding: gzip, chunked")).wantLast(501)
		s.dial(httpHead("POST /echo", "Expect: a-miracle")).wantLast(417)
	})
}

func TestRefusedHeadRequestGetsNoBody(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		for _, before := range []string{"", "\r\n"} {
			c := s.dial(before + httpHead("HEAD /hello", "Host: other"))
			s.equal("status", strings.Fields(c.rawHead())[1], "400")
			c.wantEOF()
		}
	})
}

func TestOptionsAsteriskIsAnsweredWithoutAHandler(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		c := s.dial(httpHead("OPTIONS *"))
		c.want(200, "")
		c.wantAlive()
	})
}
