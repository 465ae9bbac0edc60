package server_test

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// share serves "/" by handing the body to the test, and running then once the gate opens.
func (s *httpSite) share(then server.HandlerFunc) (<-chan io.Reader, *httpGate) {
	bodies, gate := make(chan io.Reader, 1), s.gate()
	s.handle("/", func(w *server.Response, r *server.Request) error {
		bodies <- r.SharedBody()
		return gate.before(then)(w, r)
	})
	return bodies, gate
}

func httpReadLater(body io.Reader) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := io.ReadAll(body)
		result <- err
	}()
	return result
}

func TestSharedBodyIsReadOnAnotherGoroutine(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		bodies, gate := s.share(httpHello)
		c := s.dial(httpHead("POST /", httpChunked, "Expect: 100-continue"))
		body, got := rig.Receive(s, bodies), make(chan string, 1)
		go func() {
			data, _ := io.ReadAll(body) // a failure shows in the data
			got <- string(data)
		}()
		c.want(100, "")
		c.send(httpChunk(httpPayload()) + httpChunk(""))
		s.equal("body", rig.Receive(s, got), httpPayload())
		gate.open()
		c.want(200, "hello")
		c.wantAlive()
	})
}

func TestSharedBodyKeptPastItsHandlerReadsNobodyElses(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		bodies, first := s.share(httpHello)
		second := s.gate()
		s.handle("/second", second.before(httpEcho))
		first.open()
		s.dial(httpPost("/", "")).want(200, "hello")
		c := s.dial(httpPost("/second", "secret"))
		second.awaitHandler()
		body := rig.Receive(s, bodies)
		s.wantErr(rig.Receive(s, httpReadLater(body)), http.ErrBodyReadAfterClose)
		second.open()
		c.want(200, "secret")

		c.Close()
		s.cancel()
		s.Must(s.srv.Wait())
		s.wantErr(rig.Receive(s, httpReadLater(body)), http.ErrBodyReadAfterClose)
	})
}

func TestHandlerThatReturnsDuringASharedReadEndsItAndAnnouncesTheClose(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		bodies, gate := s.share(httpHello)
		c := s.dial(httpHead("POST /", httpLength(6), "Expect: 100-continue"))
		result := httpReadLater(rig.Receive(s, bodies))
		c.want(100, "") // so the read has begun
		gate.open()
		c.wantLast(200)
		s.dial(httpPost("/echo", "secret")).want(200, "secret")
		s.wantErr(rig.Receive(s, result), http.ErrBodyReadAfterClose)
	})
}

func TestResetEndsASharedRead(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		bodies, _ := s.share(httpHello)
		c := s.dial(httpHead("POST /", httpLength(6), "Expect: 100-continue"))
		result := httpReadLater(rig.Receive(s, bodies))
		c.want(100, "")
		s.Reset(c.Client)
		if rig.Receive(s, result) == nil {
			s.Fatal("a body that never came was read to its end")
		}
		s.dial("").wantAlive()
	})
}

func TestSecondReaderOfABodyFailsAndTheFirstGoesOn(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		bodies, gate := s.share(httpEcho)
		gate.open()
		c := s.dial(httpHead("POST /", httpLength(2), "Expect: 100-continue"))
		c.want(100, "")
		result := httpReadLater(rig.Receive(s, bodies))
		synctest.Wait()
		c.send("ab").want(200, "ab")
		if rig.Receive(s, result) == nil {
			s.Fatal("two readers shared one body")
		}
	})
}
