package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/semaphore"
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

func TestEventThatOnlySetsTheRetryOrTheIDIsNoMessage(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		gate := s.gate()
		gate.open()
		s.handle("/", httpEvents(gate, server.Event{Retry: 5 * time.Second}, server.Event{ID: "7"}, server.Event{Name: "ping"}))
		s.dial(httpHead("GET /")).want(200, "retry: 5000\n\nid: 7\n\nevent: ping\ndata: \n\n")
	})
}

func TestRefusedEventSourceIsToldToComeBack(t *testing.T) {
	httpEach(t, server.Config{}, func(s *httpSite) {
		closed, err := semaphore.New(semaphore.Config{Limit: 1})
		s.Must(err)
		closed.Close()
		s.handle("/busy", httpFail(semaphore.ErrQueueFull))
		s.handle("/draining", httpFail(cluster.ErrDraining))
		s.handle("/overloaded", server.Guard(closed)(httpHello))
		s.handle("/std", server.FromHTTP(server.GuardHTTP(closed)(http.NotFoundHandler())))
		c := s.dial("")
		for path, status := range map[string]int{"/busy": 429, "/draining": 503, "/overloaded": 503, "/std": 503} {
			reply := c.send(httpHead("GET "+path, "Accept: text/event-stream", "Origin: https://app.example")).reply()
			s.equal(path, fmt.Sprintln(reply.StatusCode, reply.Header.Get("Content-Type"), reply.Header.Get("Cache-Control"), reply.Header.Get("Access-Control-Allow-Origin")),
				"200 text/event-stream no-store https://app.example\n")
			s.equal(reply.text, regexp.MustCompile(`^retry: [12]\d{3}\n\n$`).MatchString(reply.text), true)
			s.equal("another client's status", c.send(httpHead("GET "+path)).reply().StatusCode, status)
		}
		c.send(httpHead("GET /missing", "Accept: text/event-stream")).want(404, "Not Found\n")
	})
}

func TestBrowserReconnectsAfterARefusalAndGetsNoEmptyMessage(t *testing.T) {
	chromium := browser.Start(t)
	s, refused := httpStart(rig.WithLogs(t), server.Config{}, "127.0.0.1:0", nil), false
	s.handle("/{$}", func(w *server.Response, _ *server.Request) error {
		return w.Bytes(200, "text/html", []byte(`<p></p><script>
			new EventSource("/events").onmessage = e => document.querySelector("p").append("[" + e.data + "]")</script>`))
	})
	events := httpEvents(s.gate(), server.Event{Retry: 5 * time.Second}, server.Event{Data: "news"})
	s.handle("/events", func(w *server.Response, r *server.Request) error {
		if !refused {
			refused = true
			return semaphore.ErrQueueFull
		}
		return events(w, r)
	})
	page := chromium.Open(t, "http://"+s.ln.Addr().String())
	page.AwaitText("p", "[news]")
	s.equal("messages", page.Evaluate(`document.querySelector("p").childNodes.length + ""`), "1")
}
