package server_test

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestStreamedResponseIsChunkedAndEndsWithTrailers(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.Trailer().Set("Early", "1")
			defer w.Trailer().Set("Late", "2")
			return httpStream(w, r)
		})
		c := s.dial(httpHead("GET /"))
		s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nTrailer: Early\r\n"+httpChunked+"\r\n\r\n")
		s.wantNext(c.in, "4\r\none \r\n3\r\ntwo\r\n0\r\nEarly: 1\r\nLate: 2\r\n\r\n")
		c.wantAlive()
	})
}

func TestFlushedBytesArriveWhileTheHandlerRuns(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.SetStatus(http.StatusAccepted)
			err := w.Flush()
			w.SetStatus(http.StatusTeapot)
			if !w.Committed() || w.Status() != http.StatusAccepted || w.Text(200, "again") == nil {
				s.Error("a response that had begun was changed")
			}
			return errors.Join(err, gate.before(httpStream)(w, r))
		})
		reply := s.dial(httpHead("GET /")).head()
		s.equal("status", reply.StatusCode, 202)
		gate.open()
		s.equal("body", s.finish(reply).text, "one two")
	})
}

func TestBodilessResponsesSendNoBodyOrTerminator(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/{status}", func(w *server.Response, r *server.Request) error {
			status, _ := strconv.Atoi(r.PathValue("status"))
			if w.SetStatus(status); r.RawQuery() == "whole" {
				return w.Text(status, "body")
			}
			return httpStream(w, r)
		})
		const text = "Content-Type: text/plain; charset=utf-8\r\n"
		c := s.dial("")
		for request, head := range map[string]string{
			"HEAD /200?whole": "200 OK\r\n" + text + "Content-Length: 4\r\n",
			"HEAD /200":       "200 OK\r\n" + text,
			"HEAD /no/route":  "404 Not Found\r\nX-Content-Type-Options: nosniff\r\n" + text + "Content-Length: 10\r\n",
			"GET /204?whole":  "204 No Content\r\n",
			"GET /204":        "204 No Content\r\n",
			"GET /304?whole":  "304 Not Modified\r\n",
			"GET /304":        "304 Not Modified\r\n",
		} {
			s.equal(request, c.send(httpHead(request)).rawHead(), "HTTP/1.1 "+head+"\r\n")
			c.wantAlive()
		}
	})
}

func httpEndless(w *server.Response, _ *server.Request) error {
	for {
		if _, err := w.WriteString(httpPayload()); err != nil {
			return err
		}
	}
}

func TestHeadOfAnEndlessStreamEnds(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", httpEndless)
		c := s.dial(httpHead("HEAD /"))
		c.rawHead()
		c.wantAlive()
		s.wantNoFailureLogged()
	})
}

func TestEarlyHintsPrecedeTheResponseAndHaveNoLength(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			w.Header().Set("Link", "</a.css>")
			w.Header().Set("Content-Length", "7")
			if w.Inform(http.StatusSwitchingProtocols) == nil || w.Inform(http.StatusOK) == nil {
				s.Error("Inform took a status that is not interim")
			}
			return errors.Join(w.Inform(http.StatusEarlyHints), httpStream(w, r))
		})
		c := s.dial(httpHead("GET /"))
		s.equal("hints", c.rawHead(), "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
		s.equal("length", c.want(200, "one two").ContentLength, int64(7))
	})
}

func TestSuccessfulConnectHasNoFramingAndCloses(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		s := httpStart(r, server.Config{}, "127.0.0.1:0", server.HandlerFunc(httpStream))
		c := s.dial(httpHead("CONNECT test:1") + httpHead("GET /"))
		s.equal("head", c.rawHead(), "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n")
		s.equal("rest", c.rest(), "one two")
	})
}

func TestHandlerTextCannotAddAHeader(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		const text = "a\r\nAdded: 1\nAdded: 2\r\n\r\n\x00"
		for path, h := range map[string]server.HandlerFunc{
			"/value":    func(w *server.Response, _ *server.Request) error { w.Header().Set("X", text); return nil },
			"/name":     func(w *server.Response, _ *server.Request) error { w.Header().Set(text, "x"); return nil },
			"/type":     func(w *server.Response, _ *server.Request) error { return w.Bytes(200, text, nil) },
			"/redirect": func(w *server.Response, _ *server.Request) error { return w.Redirect(302, text) },
			"/trailer":  func(w *server.Response, _ *server.Request) error { w.Trailer().Set("X", text); return nil },
			"/trailer-name": func(w *server.Response, _ *server.Request) error {
				w.Trailer().Set(text, "x")
				return nil
			},
			"/cookie": func(w *server.Response, _ *server.Request) error {
				return w.SetCookie(&http.Cookie{Name: "a", Value: text})
			},
		} {
			s.handle(path, h)
		}
		c := s.dial("")
		for path, status := range map[string]int{
			"/value": 200, "/name": 500, "/type": 200, "/redirect": 302, "/trailer": 200, "/trailer-name": 500, "/cookie": 500,
		} {
			reply := c.send(httpHead("GET " + path)).reply()
			s.equal(path, reply.StatusCode, status)
			s.equal(path, reply.Header.Get("Added")+reply.Trailer.Get("Added"), "")
			c.wantAlive()
		}
	})
}

func TestHandlerCannotContradictTheFraming(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/whole", func(w *server.Response, r *server.Request) error {
			w.Header().Set("content-length", "99")
			w.Header().Set("transfer-encoding", "chunked")
			return httpHello(w, r)
		})
		s.handle("/trailer", func(w *server.Response, r *server.Request) error {
			w.Trailer().Set("Content-Length", "99")
			return httpStream(w, r)
		})
		s.handle("/long", func(w *server.Response, r *server.Request) error {
			w.Header().Set("Content-Length", "4")
			if err := httpStream(w, r); !errors.Is(err, http.ErrContentLength) {
				s.Errorf("writing past the length gave %v", err)
			}
			return nil
		})
		c := s.dial(httpHead("GET /whole") + httpHead("GET /trailer") + httpHead("GET /long"))
		c.want(200, "hello")
		c.want(200, "one two")
		c.want(200, "one ")
		c.wantAlive()
	})
}

func TestHeaderKeepsOrderAndIgnoresCase(t *testing.T) {
	var h server.Header
	h.Add("A", "1")
	h.Add("B", "2")
	h.Add("a", "3")
	h.Add("C", "4")
	h.Set("b", "5")
	h.Del("c")
	var all []string
	for name, value := range h.All() {
		all = append(all, name+value)
	}
	if got := strings.Join(all, " "); got != "A1 a3 b5" || h.Get("a") != "1" || h.Get("C") != "" {
		t.Errorf("the fields are %s", got)
	}
}

func TestClientThatDoesNotReadHoldsUpItsStream(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		const piece, pieces = 16 << 10, 256
		var written atomic.Int64
		s.handle("/", func(w *server.Response, _ *server.Request) error {
			for range pieces {
				n, err := w.WriteString(httpPayload()[:piece])
				if written.Add(int64(n)); err != nil {
					return err
				}
			}
			return nil
		})
		c := s.dial(httpHead("GET /"))
		time.Sleep(10 * time.Second)
		if n := written.Load(); n == 0 || n > 1<<20 {
			s.Fatalf("the handler wrote %d bytes for a client that read none", n)
		}
		c.want(200, strings.Repeat(httpPayload()[:piece], pieces))
	})
}

func TestClientThatPipelinesAndNeverReadsIsNotServedAhead(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		const count = 200
		var served atomic.Int64
		s.handle("/", func(*server.Response, *server.Request) error {
			served.Add(1)
			return server.Error(400, httpPayload()[:16<<10]) // an error is queued without waiting for room
		})
		c := s.dial(strings.Repeat(httpHead("GET /"), count))
		time.Sleep(10 * time.Second)
		if n := served.Load(); n > count/2 {
			s.Fatalf("%d responses were made for a client that read none", n)
		}
		for range count {
			_, err := io.Copy(io.Discard, c.head().Body)
			s.Must(err)
		}
	})
}
