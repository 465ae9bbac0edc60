package server_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestStopLetsRequestsInFlightFinishWithConnectionClose(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", gate.before(httpEcho))
		uploading := s.dial(httpHead("POST /", httpLength(2)) + "a")
		gate.awaitHandler()
		s.drain()
		gate.open()
		s.equal("body", uploading.send("b").wantLast(200).text, "ab")
		s.Must(s.srv.Wait())
	})
}

func TestStopAnswersPipelinedAndHalfSentRequests(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", gate.before(httpHello))
		pipelined, halfSent := s.dial(httpHead("GET /")+httpHead("GET /hello")), s.dial("GET /hello HT")
		time.Sleep(time.Second)
		s.drain()
		time.Sleep(5 * time.Second) // past the grace for idle connections
		gate.open()
		s.equal("the first closes", pipelined.want(200, "hello").Close, false)
		pipelined.wantLast(200)
		halfSent.send("TP/1.1\r\nHost: test\r\n\r\n").wantLast(200)
		s.Must(s.srv.Wait())
	})
}

func TestStopGivesIdleConnectionsAGrace(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		racing, quiet, fresh := s.dial(""), s.dial(""), s.dial("")
		racing.wantAlive()
		quiet.wantAlive()
		s.wantTakes(time.Second, func() {
			s.drain()
			time.Sleep(500 * time.Millisecond)
			racing.send(httpHead("GET /hello")).wantLast(200)
			quiet.wantEOF()
			fresh.wantEOF()
		})
		s.Must(s.srv.Wait())
	})
}

func TestStopEndsEventStreamsCleanly(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", httpEvents(s.gate(), server.Event{Data: "a"}))
		c := s.dial(httpHead("GET /"))
		reply := c.head()
		s.drain()
		s.equal("stream", s.finish(reply).text, "data: a\n\n")
		c.Close()
		s.Must(s.srv.Wait())
		s.wantNoFailureLogged()
	})
}

func TestStopCancelsAHandlerThatOptedIn(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate, never, results := s.gate(), s.gate(), make(chan error, 2)
		poll := func(_ *server.Response, r *server.Request) error {
			r.CancelOnDrain()
			err := never.wait(r)
			results <- err
			return err
		}
		s.handle("/early", poll)
		s.handle("/late", gate.before(poll))
		early, late := s.dial(httpHead("GET /early")), s.dial(httpHead("GET /late"))
		never.awaitHandler()
		gate.awaitHandler()
		s.drain()
		gate.open()
		for _, c := range []*httpWire{early, late} {
			c.wantLast(503)
			s.wantErr(rig.Receive(s, results), cluster.ErrDraining)
		}
		s.wantNoFailureLogged()
	})
}

func TestStopAbortsWhatOutlastsTheDrainTimeout(t *testing.T) {
	httpVirtual(t, server.Config{DrainTimeout: 5 * time.Second}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", func(w *server.Response, r *server.Request) error { return errors.Join(httpStream(w, r), gate.wait(r)) })
		reply := s.dial("GET / HTTP/1.0\r\n\r\n").head()
		s.wantTakes(5*time.Second, func() {
			s.drain()
			s.wantErr(s.srv.Wait(), cluster.ErrDrainTimeout)
		})
		if _, err := io.ReadAll(reply.Body); err == nil {
			s.Fatal("the cut body ended as a whole one would")
		}
	})
}
