package server

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/loopio/tasks"
	"github.com/rota/rota/scheduler"
	"github.com/rota/rota/server/internal/exchange"
)

// heartbeatPeriod keeps proxies from closing a quiet stream, and finds clients that have left.
const heartbeatPeriod = 15 * time.Second

// Event is one server-sent event. No text in it can add an event or a field.
// One that has only an ID or a Retry sets those, and gives the page no message.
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

// EventStream is a response of server-sent events. Any goroutine may use it, as for its [Response].
type EventStream struct {
	handle        *exchange.Handle
	response      *exchange.Response // nil once the handler has returned
	heartbeat     *scheduler.Timer
	sending       bool
	text          []byte
	subscriptions subscriptions
	deferred      []byte           // published events, which must not land inside the one being sent
	unclaimed     []streamPosition // from Last-Event-ID, of the topics that it has yet to subscribe to
	hasResumed    bool             // Last-Event-ID has been read
	foreignID     bool             // it is not one of this stream's
}

// Events begins a stream of server-sent events. A comment is sent after every 15 s
// of quiet. A graceful stop cancels the handler's task; the handler then returns
// the error that it was given, the stream ends cleanly, and the client reconnects.
// For HEAD, Events sends the header and returns [http.ErrBodyNotAllowed].
func (w *Response) Events() (*EventStream, error) {
	if !w.handle().OnLoop() {
		return exchange.CallOnLoop(w.handle(), w.Events)
	}
	state, err := w.handle().BeginSend()
	if err != nil {
		return nil, err
	}
	defer state.EndSend()
	return beginEvents(w, state)
}

func beginEvents(h *Response, w *exchange.Response) (*EventStream, error) {
	if w.Committed {
		return nil, exchange.ErrCommitted
	}
	if w.Header.Get("Cache-Control") == "" {
		w.Header.Add("Cache-Control", "no-cache")
	}
	w.Header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	w.Header.Del("Content-Length")
	if err := w.Begin(exchange.EventStreamType); err != nil {
		return nil, err
	}
	if !w.HasBody() {
		return nil, http.ErrBodyNotAllowed
	}
	s := &EventStream{handle: h.handle(), response: w}
	s.heartbeat, w.EndEvents = w.Request.Loop.SetInterval(heartbeatPeriod, s.beat), s.end
	w.Request.SetCancelOnDrain()
	return s, nil
}

var (
	oneLine   = strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ", "\x00", " ")
	dataLines = strings.NewReplacer("\r\n", "\ndata: ", "\r", "\ndata: ", "\n", "\ndata: ")
)

// Send sends e. It awaits while the client is behind.
func (s *EventStream) Send(e Event) error {
	if !s.handle.OnLoop() {
		return s.handle.SendOffLoop(len(e.Data), func(w *exchange.Response) error { return s.send(w, e) })
	}
	w, err := s.handle.BeginSend()
	if err != nil {
		return err
	}
	defer w.EndSend()
	return s.send(w, e)
}

func (s *EventStream) send(w *exchange.Response, e Event) error {
	if err := w.Request.Task.Err(); err != nil {
		return err
	}
	s.text, s.sending = e.append(s.text[:0]), true
	_, err := w.Write(s.text)
	if s.response == nil { // another task was sending when the handler returned
		return err
	}
	s.sending = false
	if cap(s.text) > exchange.WritePiece {
		s.text = nil
	}
	s.heartbeat.Reset(heartbeatPeriod)
	return cmp.Or(err, s.sendDeferred())
}

// Wait awaits the end of the stream, for a handler that only subscribes. It returns
// the error to return, when the client leaves or half-closes, or the server stops.
func (s *EventStream) Wait() error {
	r, err := s.handle.InOwnTask()
	if err != nil {
		return err
	}
	r.SetCancelOnHalfClose()
	for err == nil && tasks.Cancelled(r.Task) == nil { // middleware may have detached the context from that
		err = tasks.Suspend(r.Task)
	}
	return cmp.Or(err, tasks.Cancelled(r.Task))
}

func (e Event) append(text []byte) []byte {
	add := func(prefix, value string) {
		if value != "" {
			text = append(append(append(text, prefix...), value...), '\n')
		}
	}
	add("event: ", oneLine.Replace(e.Name))
	add("id: ", oneLine.Replace(e.ID))
	if e.Retry > 0 {
		add("retry: ", strconv.FormatInt(e.Retry.Milliseconds(), 10))
	}
	if e.Data == "" && e.Name == "" && (e.ID != "" || e.Retry > 0) {
		return append(text, '\n')
	}
	return append(append(append(text, "data: "...), dataLines.Replace(e.Data)...), "\n\n"...)
}

func (s *EventStream) sendDeferred() error {
	w, text := s.response, s.deferred
	if s.sending || len(text) == 0 {
		return nil
	}
	w.Request.Transport.Hold(-len(text))
	s.heartbeat.Reset(heartbeatPeriod)
	s.deferred = nil
	if w.SendErr != nil {
		return w.SendErr
	}
	return s.sendNow(text)
}

// sendNow does not wait for room, so callbacks can use it.
func (s *EventStream) sendNow(text []byte) error {
	w := s.response
	err := w.NoteSend(w.Request.Transport.SendBody(text))
	if err == nil {
		w.Written += int64(len(text))
	}
	return err
}

func (s *EventStream) beat() {
	if w := s.response; !s.sending && w.SendErr == nil && w.Request.Transport.HasRoom() {
		_ = s.sendNow(exchange.BytesOf(":\n\n")) // the next Send reports it
	}
}

func (s *EventStream) end() {
	s.heartbeat.Stop()
	s.subscriptions.clear()
	s.response = nil
}
