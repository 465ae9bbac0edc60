package server

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/scheduler"
)

// heartbeatPeriod keeps proxies from closing a quiet stream, and finds clients that have left.
const heartbeatPeriod = 15 * time.Second

// Event is one server-sent event. No text in it can add an event or a field.
type Event struct {
	// Data may have several lines. The client sees each line break as "\n".
	Data string
	// Name is the event's type; the client's default is "message". Line breaks are sent as spaces.
	Name string
	// ID comes back in Last-Event-ID when the client reconnects. Line breaks are sent as spaces.
	ID string
	// Retry, if positive, tells the client how long to wait before it reconnects.
	Retry time.Duration
}

// EventStream is a response of server-sent events. Only its handler may use it.
type EventStream struct {
	response  *Response // nil once the handler has returned
	heartbeat *scheduler.Timer
	sending   bool
	text      []byte
}

// Events begins a stream of server-sent events. A comment is sent after every 15 s
// of quiet. A graceful stop cancels the handler's task; the handler then returns
// the error that it was given, the stream ends cleanly, and the client reconnects.
// For HEAD, Events sends the header and returns [http.ErrBodyNotAllowed].
func (w *Response) Events() (*EventStream, error) {
	if w.mustBeInHandler(); w.committed {
		return nil, errCommitted
	}
	if w.header.Get("Cache-Control") == "" {
		w.header.Add("Cache-Control", "no-cache")
	}
	w.header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	w.header.Del("Content-Length")
	if err := w.begin("text/event-stream"); err != nil {
		return nil, err
	}
	if !w.hasBody() {
		return nil, http.ErrBodyNotAllowed
	}
	w.events = &EventStream{response: w}
	w.events.heartbeat = w.request.task.Loop().SetInterval(heartbeatPeriod, w.events.beat)
	w.request.CancelOnDrain()
	return w.events, nil
}

var (
	oneLine   = strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ", "\x00", " ")
	dataLines = strings.NewReplacer("\r\n", "\ndata: ", "\r", "\ndata: ", "\n", "\ndata: ")
)

// Send sends e. It awaits while the client is behind.
func (s *EventStream) Send(e Event) error {
	if s.response == nil {
		return errors.New("server: the event stream's handler has returned")
	}
	if err := s.response.request.task.Err(); err != nil {
		return err
	}
	s.text = s.text[:0]
	s.addField("event: ", oneLine.Replace(e.Name))
	s.addField("id: ", oneLine.Replace(e.ID))
	if e.Retry > 0 {
		s.addField("retry: ", strconv.FormatInt(e.Retry.Milliseconds(), 10))
	}
	s.text = append(append(append(s.text, "data: "...), dataLines.Replace(e.Data)...), "\n\n"...)

	s.sending = true
	_, err := s.response.Write(s.text)
	if s.sending = false; cap(s.text) > writePiece {
		s.text = nil
	}
	s.heartbeat.Reset(heartbeatPeriod)
	return err
}

func (s *EventStream) addField(prefix, value string) {
	if value != "" {
		s.text = append(append(append(s.text, prefix...), value...), '\n')
	}
}

func (s *EventStream) beat() {
	if w := s.response; !s.sending && w.sendErr == nil && w.request.transport.hasRoom() {
		_ = w.noteSend(w.request.transport.sendBody(bytesOf(":\n\n"))) // the next Send reports it
	}
}

func (s *EventStream) end() {
	s.heartbeat.Stop()
	s.response = nil
}
