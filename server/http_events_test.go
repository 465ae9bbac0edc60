package server_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/rig"
	"github.com/rota/rota/server"
)

// httpEvents sends events, then keeps the stream open until the gate opens.
func httpEvents(gate *httpGate, events ...server.Event) server.HandlerFunc {
	return func(w *server.Response, r *server.Request) error {
		stream, err := w.Events()
		if err != nil {
			return err
		}
		for _, e := range events {
			if err := stream.Send(e); err != nil {
				return err
			}
		}
		return gate.wait(r)
	}
}

func TestEventsReachNetHTTPsClientAtOnce(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", httpEvents(gate, server.Event{Name: "tick", ID: "7", Retry: time.Second, Data: "a"}, server.Event{}))
		response, err := s.client().Get("http://test/")
		s.Must(err)
		defer response.Body.Close()
		s.equal("type", response.Header.Get("Content-Type"), "text/event-stream")
		s.equal("caching", response.Header.Get("Cache-Control"), "no-cache")
		s.wantNext(response.Body, "event: tick\nid: 7\nretry: 1000\ndata: a\n\ndata: \n\n")
		gate.open()
		s.equal("rest", s.finish(httpReply{Response: response}).text, "")
	})
}

func TestHandlerTextCannotAddAnEvent(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		const text = "a\n\nid: 1\r\rb\r\n"
		gate := s.gate()
		gate.open()
		s.handle("/", httpEvents(gate, server.Event{Name: text, ID: text + "\x00", Data: text}))
		s.dial(httpHead("GET /")).want(200, "event: a  id: 1  b \nid: a  id: 1  b  \n"+
			"data: a\ndata: \ndata: id: 1\ndata: \ndata: b\ndata: \n\n")
	})
}

func TestHeadOfAnEventStreamEndsAtOnce(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		s.handle("/", httpEvents(s.gate()))
		client := s.client()
		for range 2 {
			s.equal("type", s.do(client, s.request(http.MethodHead, "/", nil)).Header.Get("Content-Type"), "text/event-stream")
		}
		s.wantNoFailureLogged()
	})
}

func TestQuietEventStreamIsKeptAndItsHeartbeatEndsWithIt(t *testing.T) {
	httpVirtual(t, server.Config{IdleTimeout: 20 * time.Second, WriteTimeout: time.Second}, func(s *httpSite) {
		gate := s.gate()
		s.handle("/", httpEvents(gate))
		c := s.dialPatient(httpHead("GET /"))
		reply := c.head()
		for range 8 {
			s.wantTakes(15*time.Second, func() { s.wantNext(reply.Body, ":\n\n") })
		}
		gate.open()
		s.equal("rest", s.finish(reply).text, "")
		c.wantEOF()
		s.wantNoFailureLogged()
	})
}

func TestHeartbeatFindsAClientThatLeft(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		contexts, events := make(chan context.Context, 1), httpEvents(s.gate())
		s.handle("/", func(w *server.Response, r *server.Request) error {
			contexts <- r.Context()
			return events(w, r)
		})
		c := s.dial(httpHead("GET /"))
		c.rawHead()
		c.Close()
		rig.Receive(s, rig.Receive(s, contexts).Done())
	})
}

func TestHeartbeatDoesNotCompleteAnEventThatWasCut(t *testing.T) {
	httpVirtual(t, server.Config{}, func(s *httpSite) {
		s.handle("/", func(w *server.Response, r *server.Request) error {
			stream, err := w.Events()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			_ = r.Task().With(ctx, func() error { return stream.Send(server.Event{Data: strings.Repeat("x", 1<<20)}) }) // too slow
			return r.Task().Sleep(20 * time.Second)
		})
		c := s.dial(httpHead("GET /"))
		time.Sleep(2 * time.Second)
		body, err := io.ReadAll(c.head().Body)
		s.wantErr(err, io.ErrUnexpectedEOF)
		s.equal("events", strings.Count(string(body), "\n\n"), 0)
	})
}
