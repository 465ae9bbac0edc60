package observe

// Processes ask each other for metrics, checks and profiles as HTTP requests inside messages.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/ipc/bus"
	"github.com/rota/rota/internal/ipc/process"
)

const (
	tunnelChannel = "observe/http"
	seriesPath    = "/series"
	programPath   = "/program"
)

type tunnelRequest struct {
	URL    string `json:"url"`
	Accept string `json:"accept,omitempty"`
}

// tunnelResponse is a line of JSON, and then the body. It is also the [http.ResponseWriter] that makes one.
type tunnelResponse struct {
	Status int         `json:"status"`
	Fields http.Header `json:"fields"`
	body   bytes.Buffer
	abort  context.CancelCauseFunc
}

// longestBody leaves room for the line before it.
const longestBody = bus.MaxBody - 4<<10

var errTooLong = fmt.Errorf("at most %d bytes pass between processes", longestBody)

func (t *tunnelResponse) Header() http.Header    { return t.Fields }
func (t *tunnelResponse) WriteHeader(status int) { t.Status = status }

func (t *tunnelResponse) Write(p []byte) (int, error) {
	if t.body.Len()+len(p) > longestBody {
		t.abort(errTooLong)
		return 0, errTooLong
	}
	return t.body.Write(p)
}

// joinProcesses has this process answer the others.
func (a *Admin) joinProcesses() (leave func()) {
	inner, handlers := http.NewServeMux(), map[string]bus.Handler{}
	stopReporting := func() {}
	switch a.srv.Role() {
	case cluster.Primary:
		inner.Handle("/", a.routes)
		inner.HandleFunc(seriesPath, a.serveSeries)
		handlers[reportChannel] = a.reports.receive
	case cluster.WorkerProcess:
		inner.HandleFunc("/debug/pprof/{name}", func(w http.ResponseWriter, r *http.Request) { serveProfile(w, r, "") })
		inner.Handle(checksPath, a.readiness())
		inner.HandleFunc(programPath, a.serveProgram)
		reporter := &reporter{srv: a.srv}
		stopReporting = reporter.start()
		handlers[askChannel] = inGoroutine(func(bus.Message) bus.Reply {
			reporter.sendPromptly(false)
			return bus.Reply{}
		})
		clusterOf(a.srv).OnStopped(func() {
			stopReporting()
			reporter.sendPromptly(true)
		})
	default:
		return func() {}
	}
	handlers[tunnelChannel] = inGoroutine(func(message bus.Message) bus.Reply { return answerRequest(inner, message) })
	maps.DeleteFunc(handlers, func(channel string, c bus.Handler) bool { return !process.Self.Bus.Register(channel, c) })
	return sync.OnceFunc(func() {
		stopReporting()
		for channel := range handlers {
			process.Self.Bus.Unregister(channel)
		}
	})
}

// inGoroutine keeps work that may block off the goroutine that brings messages.
func inGoroutine(answer func(bus.Message) bus.Reply) bus.Handler {
	return func(message bus.Message, done func(bus.Reply)) { go func() { done(answer(message)) }() }
}

func answerRequest(h http.Handler, message bus.Message) bus.Reply {
	var asked tunnelRequest
	err := json.Unmarshal(message.Body, &asked)
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	r, badURL := http.NewRequestWithContext(ctx, http.MethodGet, asked.URL, nil)
	if err = errors.Join(err, badURL); err != nil {
		return bus.Reply{Problem: err.Error()}
	}
	r.Header.Set("Accept", asked.Accept)
	response := &tunnelResponse{Status: http.StatusOK, Fields: http.Header{}, abort: abort}
	h.ServeHTTP(response, r)
	if ctx.Err() != nil {
		return bus.Reply{Problem: context.Cause(ctx).Error()}
	}
	head, _ := json.Marshal(response) // a status and a header always encode
	return bus.Reply{Body: append(head, response.body.Bytes()...)}
}

func send(ctx context.Context, message bus.Message) ([]byte, error) {
	uplink, answered := process.Self.Bus.Uplink(), make(chan bus.Reply, 1)
	if uplink == nil {
		return nil, errors.New("the server is not running")
	}
	uplink(message, func(a bus.Reply) { answered <- a })
	select {
	case a := <-answered:
		if a.Problem != "" {
			return nil, errors.New(a.Problem)
		}
		return a.Body, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// fetch asks the process of a worker, or the primary.
func fetch(ctx context.Context, from int, asked tunnelRequest) (response tunnelResponse, body io.Reader, err error) {
	message := bus.Message{Channel: tunnelChannel, To: from}
	message.Body, _ = json.Marshal(asked) // strings always encode
	answer, err := send(ctx, message)
	if err != nil {
		return response, nil, err
	}
	head := json.NewDecoder(bytes.NewReader(answer))
	err = head.Decode(&response)
	return response, bytes.NewReader(answer[head.InputOffset():]), err
}

func forward(w http.ResponseWriter, r *http.Request, to int) {
	response, body, err := fetch(r.Context(), to, tunnelRequest{r.URL.RequestURI(), r.Header.Get("Accept")})
	if err != nil {
		http.Error(w, "that process did not answer: "+err.Error(), http.StatusBadGateway)
		return
	}
	maps.Copy(w.Header(), response.Fields)
	w.WriteHeader(response.Status)
	_, _ = io.Copy(w, body) // it fails only if the client has gone
}

func forwardToPrimary(w http.ResponseWriter, r *http.Request) { forward(w, r, bus.Primary) }
