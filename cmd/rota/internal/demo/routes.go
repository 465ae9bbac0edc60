// Package demo is the reference service behind "rota demo". It uses only Rota's
// public API, as any program would.
package demo

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/compress"
)

const (
	greeting    = "Hello, World!"
	panicText   = "the demo was asked to panic"
	octetStream = "application/octet-stream"
	eventPeriod = 100 * time.Millisecond
)

type route struct {
	Pattern, Example, About string
	handler                 server.HandlerFunc
	Std                     http.HandlerFunc // serves it again under /std/; may be nil
}

// Routes returns the HTTP service.
func Routes(limits Limits, topics *server.Topics, dashboard *Dashboard) (*server.Mux, error) {
	sockets, err := echoMessages()
	if err != nil {
		return nil, err
	}
	counter, err := countMessages()
	if err != nil {
		return nil, err
	}
	findsItsLimit, err := adaptive()
	if err != nil {
		return nil, err
	}
	routes := []route{
		{"GET /plaintext", "/plaintext", "A greeting as text", plaintext, stdPlaintext},
		{"GET /json", "/json", "The same as JSON, encoded for each request", greetJSON, stdJSON},
		{"/echo", "", "The request's body, read whole", echoBody, answering(stdEcho)},
		{"POST /size", "", "The size of the request's body, read whole", bodySize, answering(stdSize)},
		{"POST /sha256", "", "The digest of a body of any size, read at rate bytes a second if that is given", digest, answering(stdDigest)},
		{"GET /bytes", "/bytes?n=1024", "n bytes, streamed at the client's pace", streamBytes, answering(stdBytes)},
		{"GET /text", "/text?n=1024", "n bytes of text, compressed if the client accepts that", compress.Responses(streamText), answering(stdText)},
		{"GET /sleep", "/sleep?ms=500", "ok after ms milliseconds, while the loop serves others", sleep, answering(stdSleep)},
		{"GET /limited", "/limited?ms=500", "The same while holding a permit, or 429 if too many are waiting", limited(limits.Permits), stdLimited(limits.Permits)},
		findsItsLimit,
		rated(limits.Rate),
		{"GET /cpu", "/cpu?rounds=1000000", "SHA-256 applied rounds times; how is slice, pool or block", cpu, answering(stdCPU)},
		{"GET /events", "/events", "A server-sent event every 100 ms", events, stdEvents},
		{"GET /subscribe", "/subscribe?topic=news", "A topic's messages as server-sent events, which resume from Last-Event-ID", subscribe(topics), nil},
		{"GET /publish", "/publish?topic=news&text=hello", "ok once text has been published to that topic", publish(topics), nil},
		{"GET /whoami", "/whoami", "The process and worker that took this connection", whoami, stdWhoami},
		{"GET /panic", "/panic", "A handler that panics, which costs only its request", crash, stdCrash},
		{"GET /ws", "", "A WebSocket that sends each message back, compressed if the client offers that", sockets, nil},
		{"GET /ws/count", "", "A WebSocket that counts its messages, and names its process. The count outlasts a reload", counter, nil},
	}
	mux, std := server.NewMux(), http.NewServeMux()
	onLoop, onGoroutine := index(routes, dashboard)
	for _, r := range append(routes, route{Pattern: "GET /{$}", handler: onLoop, Std: onGoroutine}) {
		mux.Handle(r.Pattern, r.handler)
		if r.Std != nil {
			std.Handle(strings.Replace(r.Pattern, "/", "/std/", 1), r.Std)
		}
	}
	mux.Mount("/std/", std)
	mux.With(compress.Responses).Mount("GET /std/text", std)
	return mux, nil
}

func plaintext(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, greeting) }

type message struct {
	Message string `json:"message"`
}

func greetJSON(w *server.Response, _ *server.Request) error {
	return w.JSON(http.StatusOK, message{greeting})
}

// forbidScripts keeps a browser from running what a client sent.
func forbidScripts(set func(name, value string)) {
	set("X-Content-Type-Options", "nosniff")
	set("Content-Security-Policy", "sandbox")
}

func echoBody(w *server.Response, r *server.Request) error {
	body, err := r.BorrowBody()
	if err != nil {
		return err
	}
	forbidScripts(w.Header().Set)
	return w.Bytes(http.StatusOK, cmp.Or(r.Header("Content-Type"), octetStream), body)
}

func bodySize(w *server.Response, r *server.Request) error {
	body, err := r.BorrowBody()
	if err != nil {
		return err
	}
	return w.Text(http.StatusOK, strconv.Itoa(len(body)))
}

var filler = bytes.Repeat([]byte("0123456789abcdef"), 4<<10)

func describeBytes(set func(name, value string), n int64) {
	set("Content-Type", octetStream)
	set("Content-Length", strconv.FormatInt(n, 10))
}

func writeFiller(w io.Writer, left int64) (err error) {
	for ; left > 0 && err == nil; left -= int64(len(filler)) {
		_, err = w.Write(filler[:min(left, int64(len(filler)))])
	}
	return err
}

func streamBytes(w *server.Response, r *server.Request) error {
	n, err := count(r.Query(), "n")
	if err != nil {
		return err
	}
	describeBytes(w.Header().Set, n)
	return writeFiller(w, n)
}

func describeText(set func(name, value string), n int64) {
	describeBytes(set, n)
	set("Content-Type", plainText)
}

func streamText(w *server.Response, r *server.Request) error {
	n, err := count(r.Query(), "n")
	if err != nil {
		return err
	}
	if n <= int64(len(filler)) {
		return w.Bytes(http.StatusOK, plainText, filler[:n])
	}
	describeText(w.Header().Set, n)
	return writeFiller(w, n)
}

func sleep(w *server.Response, r *server.Request) error {
	d, err := milliseconds(r.Query())
	if err != nil {
		return err
	}
	if err := r.Task().Sleep(d); err != nil {
		return err
	}
	return w.Text(http.StatusOK, "ok")
}

func limited(permits *semaphore.Semaphore) server.HandlerFunc {
	guarded := server.Guard(permits)(sleep)
	return func(w *server.Response, r *server.Request) error {
		if _, err := milliseconds(r.Query()); err != nil {
			return err // a mistake is not worth a place in the queue
		}
		return guarded(w, r)
	}
}

func events(w *server.Response, r *server.Request) error {
	stream, err := w.Events()
	for n := 1; err == nil; n++ {
		if err = stream.Send(server.Event{ID: strconv.Itoa(n), Data: "tick " + strconv.Itoa(n)}); err == nil {
			err = r.Task().Sleep(eventPeriod)
		}
	}
	return err
}

type identity struct {
	PID    int    `json:"pid"`
	Worker int    `json:"worker"`
	Remote string `json:"remote"`
}

func whoami(w *server.Response, r *server.Request) error {
	return w.JSON(http.StatusOK, identity{os.Getpid(), r.Worker().ID(), r.RemoteAddr().String()})
}

func crash(*server.Response, *server.Request) error { panic(panicText) }
