package main

import (
	"bufio"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/redistest"
)

// eventSource reads a stream of the topic "news" as a browser does.
type eventSource struct {
	t      *testing.T
	body   io.Closer
	lines  *bufio.Reader
	lastID string
}

// subscribe resumes after lastID. Without one, it returns once the stream has given its first.
func (p *process) subscribe(lastID string) *eventSource {
	p.t.Helper()
	request, err := http.NewRequest(http.MethodGet, p.url("/subscribe?topic=news"), nil)
	must(p.t, err)
	if lastID != "" {
		request.Header.Set("Last-Event-ID", lastID)
	}
	response, err := client.Do(request)
	must(p.t, err)
	p.t.Cleanup(func() { response.Body.Close() })
	s := &eventSource{t: p.t, body: response.Body, lines: bufio.NewReader(response.Body), lastID: lastID}
	for s.lastID == "" {
		s.block()
	}
	return s
}

// block reads up to a blank line, and returns the event's name and data.
func (s *eventSource) block() (name string, data []string) {
	s.t.Helper()
	for {
		line, err := s.lines.ReadString('\n')
		must(s.t, err)
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "\n":
			return name, data
		case field == "id":
			s.lastID = value
		case field == "event":
			name = value
		case field == "data":
			data = append(data, value)
		}
	}
}

// expect takes a named event to be "NAME: DATA".
func (s *eventSource) expect(events ...string) {
	s.t.Helper()
	for _, want := range events {
		var name string
		var data []string
		for data == nil {
			name, data = s.block()
		}
		got := strings.Join(data, "\n")
		if name != "" {
			got = name + ": " + got
		}
		if got != want {
			s.t.Fatalf("got the event %q, want %q", got, want)
		}
	}
}

// leave returns the id to resume from.
func (s *eventSource) leave() string {
	s.body.Close()
	return s.lastID
}

func (p *process) publish(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		if got := p.get("/publish?topic=news&text=" + url.QueryEscape(text)); got.body != "ok" {
			p.t.Fatalf("publishing %q gave %+v", text, got)
		}
	}
}

func TestSubscriberGetsWhatItMissedInBothModes(t *testing.T) {
	for _, mode := range []string{"worker", "process"} {
		t.Run(mode, func(t *testing.T) {
			h := newHost(t)
			p := h.demo("--mode", mode)
			p.publish("before")
			news, texts := p.subscribe(""), []string{"one", "", " é &\n\nid: 7\nevent: gap"}
			p.get("/publish?topic=weather&text=rain")
			p.publish(texts...)
			news.expect(texts...)
			id := news.leave()

			p.publish("missed")
			if mode == "process" {
				h.succeed("reload")
			}
			p.publish("missed too")
			news = p.subscribe(id)
			p.publish("live")
			news.expect("missed", "missed too", "live")
			p.subscribe("nonsense").expect("gap: news")
		})
	}
}

func TestTopicRoutesNameAMissingParameter(t *testing.T) {
	p := startDemo(t)
	for path, want := range map[string]string{
		"/subscribe": "topic", "/publish?text=x": "topic", "/publish?topic=news": "text", "/subscribe?topic=" + strings.Repeat("x", 257): "topic",
	} {
		if got := p.get(path); got.status != http.StatusBadRequest || !strings.Contains(got.body, "parameter "+want) {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestSubscriberResumesOnAnotherInstanceAndHearsOfRedisLosingItsData(t *testing.T) {
	h, store := newHost(t), redistest.Start(t)
	first, second := h.demo("--redis", store.URL), h.demo("--redis", store.URL, "--mode", "worker")
	news := first.subscribe("")
	second.publish("one")
	news.expect("one")
	id := news.leave()
	first.publish("two")
	second.publish("three")
	news = second.subscribe(id)
	news.expect("two", "three")

	store.Kill()
	if got := second.get("/publish?topic=news&text=lost"); got.status != http.StatusServiceUnavailable || !strings.Contains(got.body, "messaging is unavailable") {
		t.Fatalf("without Redis: %+v", got)
	}
	store.Restart()
	news.expect("gap: news")
	h.Eventually("publishing works again", func() bool { return second.get("/publish?topic=news&text=four").body == "ok" })
	news.expect("four")
}
