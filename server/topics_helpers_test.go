package server_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

// topicKinds are the kinds of subscriber.
var topicKinds = []string{"TCP", "WebSocket", "events", "events on HTTP2"}

// topicSite has a listener or route for each kind. Each answers a subscription with "ready".
type topicSite struct {
	*rig.Rig
	topics    *server.Topics
	srv       *server.Server
	tcp, http net.Addr
	ended     chan error // why each subscriber's connection or stream ended
}

func topicStart(r *rig.Rig, workers int, cfg server.TopicsConfig) *topicSite {
	r.Helper()
	topics, err := server.NewTopics(cfg)
	r.Must(err)
	s := &topicSite{Rig: r, topics: topics, ended: make(chan error, 2048)}
	s.srv = server.New(server.Config{Workers: workers, Driver: reactor.Driver(r.Driver), Logger: r.Logger, CleartextHTTP2: true})
	mux := server.NewMux()
	mux.Handle("GET /events/{topic}", s.serveEvents)
	mux.Handle("GET /ws/{topic}", s.webSocketHandler())
	mux.Handle("GET /several/{topics}", s.serveSeveral)
	tcp := s.srv.TCP("127.0.0.1:0", tcpHandler{Framing: topicFraming{}, Frame: s.obey, Close: func(_ *tcpConn, reason error) { s.ended <- reason }})
	web := s.srv.HTTP("127.0.0.1:0", mux)
	ctx, stop := context.WithCancel(context.Background())
	r.Cleanup(stop)
	r.Must(s.srv.Start(ctx))
	r.Cleanup(func() {
		stop()
		if r.Must(s.srv.Wait()); topics.Footprint() > 0 {
			r.Error("a topic or its fan-out was left behind")
		}
	})
	s.tcp, s.http = tcp.Addr(), web.Addr()
	return s
}

// topicEachKind runs test for each kind of subscriber, on every driver and one worker.
func topicEachKind(t *testing.T, cfg server.TopicsConfig, test func(s *topicSite, kind string)) {
	t.Helper()
	for _, kind := range topicKinds {
		t.Run(kind, func(t *testing.T) { rig.Each(t, func(r *rig.Rig) { test(topicStart(r, 1, cfg), kind) }) })
	}
}

// topicFraming is lines, and panics when it is given "panic".
type topicFraming struct{ server.Lines }

func (f topicFraming) Append(dst, frame []byte) ([]byte, error) {
	if string(frame) == "panic" {
		panic("a broken framing")
	}
	return f.Lines.Append(dst, frame)
}

// obey subscribes for each word of a line, unsubscribes for "-topic", and publishes for "topic=message". It resumes for "topic@after".
func (s *topicSite) obey(c *tcpConn, line []byte) (err error) {
	for word := range strings.FieldsSeq(string(line)) {
		if topic, message, publishes := strings.Cut(word, "="); publishes {
			err = s.topics.Publish(topic, []byte(message))
		} else if topic, leaves := strings.CutPrefix(word, "-"); leaves {
			c.Unsubscribe(s.topics, topic)
		} else if topic, after, resumes := strings.Cut(word, "@"); resumes {
			err = c.Resume(s.topics, topic, after)
		} else {
			err = c.Subscribe(s.topics, word)
		}
		if err != nil {
			return err
		}
	}
	return tcpEcho(c, []byte("ready"))
}

// serveEvents greets subscribers of the topic "long" at length.
func (s *topicSite) serveEvents(w *server.Response, r *server.Request) (err error) {
	defer func() { s.ended <- err }()
	stream, err := w.Events()
	if err != nil {
		return err
	}
	greeting := "ready"
	if r.PathValue("topic") == "long" {
		greeting = topicLongGreeting()
	}
	if err := errors.Join(stream.Subscribe(s.topics, r.PathValue("topic")), stream.Send(server.Event{Data: greeting})); err != nil {
		return err
	}
	return stream.Wait()
}

// serveSeveral subscribes to each topic of a list, and names its events after it.
func (s *topicSite) serveSeveral(w *server.Response, r *server.Request) error {
	stream, err := w.Events()
	if err != nil {
		return err
	}
	for topic := range strings.SplitSeq(r.PathValue("topics"), ",") {
		topic, after, _ := strings.Cut(topic, "@")
		if err := stream.SubscribeWith(s.topics, topic, server.EventOptions{Name: topic, After: after}); err != nil {
			return err
		}
	}
	return stream.Wait()
}

// topicLongGreeting is more than the simulator and HTTP/2's window hold, so sending it awaits.
func topicLongGreeting() string { return strings.Repeat("x", 1<<20) }

func (s *topicSite) webSocketHandler() server.HandlerFunc {
	h, err := websocket.New(websocket.Handler[string]{
		Accept: func(_ *server.Response, r *server.Request) (string, error) { return r.PathValue("topic"), nil },
		Open: func(c *websocket.Conn[string]) error {
			_, err := c.Send(websocket.Message{Data: []byte("ready")})
			if topic, after, resumes := strings.Cut(c.State, "@"); resumes {
				return errors.Join(err, c.Resume(s.topics, topic, after))
			}
			return errors.Join(err, c.Subscribe(s.topics, c.State))
		},
		Close: func(_ *websocket.Conn[string], reason error) { s.ended <- reason },
	})
	s.Must(err)
	return h
}

func (s *topicSite) publish(topic, message string, wantSubscribers int) {
	s.Helper()
	n, _ := s.topics.SubscribersBlocking(s.Context(), topic) // it cannot fail within one process
	if err := s.topics.Publish(topic, []byte(message)); n != wantSubscribers || err != nil {
		s.Fatalf("%.20q went to %d subscribers, %v; want %d", message, n, err, wantSubscribers)
	}
}

func (s *topicSite) wantEnded(want error) {
	s.Helper()
	if got := rig.Receive(s, s.ended); !errors.Is(got, want) {
		s.Fatalf("a subscriber ended with %v, want %v", got, want)
	}
}

// topicClient is a subscriber of any kind.
type topicClient struct {
	io.Closer
	site *topicSite
	read func() (string, error)
}

func (s *topicSite) subscribe(kind, topic string) topicClient {
	s.Helper()
	c := s.connect(kind, topic)
	c.want("ready")
	return c
}

func (s *topicSite) connect(kind, topic string) topicClient {
	s.Helper()
	switch kind {
	case "TCP":
		c := tcpClient{s.Dial(s.tcp), s.Rig}
		c.send(topic + "\n")
		return topicClient{c, s, topicLines(c, "")}
	case "WebSocket":
		return s.connectWebSocket(topic)
	default:
		return s.connectEvents(topic, kind != "events")
	}
}

func (s *topicSite) connectWebSocket(topic string) topicClient {
	c := tcpClient{s.Dial(s.http), s.Rig}
	c.send(httpHead("GET /ws/"+topic, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="))
	in := bufio.NewReader(c)
	response, err := http.ReadResponse(in, nil)
	s.Must(err)
	response.Body.Close()
	return topicClient{c, s, func() (string, error) {
		header, err := ws.ReadHeader(in)
		payload := make([]byte, header.Length)
		if err == nil {
			_, err = io.ReadFull(in, payload)
		}
		return string(payload), err
	}}
}

func (s *topicSite) connectEvents(topic string, http2 bool) topicClient {
	body := s.getEvents("/events/"+topic, "", http2)
	return topicClient{body, s, topicLines(body, "data: ")}
}

func (s *topicSite) getEvents(path, lastID string, http2 bool) io.ReadCloser {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	transport := &http.Transport{
		Protocols: &protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return s.Dial(s.http), nil },
	}
	request, err := http.NewRequest(http.MethodGet, "http://test"+path, nil)
	s.Must(err)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := transport.RoundTrip(request)
	s.Must(err)
	s.Cleanup(func() { response.Body.Close() })
	return response.Body
}

// topicLines reads the lines that begin with prefix.
func topicLines(from io.Reader, prefix string) func() (string, error) {
	in := bufio.NewReader(from)
	return func() (string, error) {
		for {
			line, err := in.ReadString('\n')
			if text, found := strings.CutPrefix(line, prefix); found || err != nil {
				return strings.TrimSuffix(text, "\n"), err
			}
		}
	}
}

func (c topicClient) next() string {
	c.site.Helper()
	message, err := c.read()
	c.site.Must(err)
	return message
}

func (c topicClient) want(messages ...string) {
	c.site.Helper()
	for _, want := range messages {
		if got := c.next(); got != want {
			c.site.Fatalf("got %d bytes, %.40q; want %d, %.40q", len(got), got, len(want), want)
		}
	}
}

func topicNumbered(i, size int) string { return fmt.Sprintf("%-*d", size, i) }
