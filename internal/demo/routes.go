// Package demo is the reference service behind "rota demo". It uses only Rota's
// public API, as any program would.
package demo

import (
	"bytes"
	"cmp"
	"math"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const greeting = "Hello, World!"

type route struct {
	Pattern, Example, About string
	handler                 server.HandlerFunc
}

// Routes returns the HTTP service. permits guards /limited.
func Routes(permits *semaphore.Semaphore) *server.Mux {
	routes := []route{
		{"GET /plaintext", "/plaintext", "A greeting as text", plaintext},
		{"GET /json", "/json", "The same as JSON, encoded for each request", greetJSON},
		{"/echo", "", "The request's body, read whole", echoBody},
		{"POST /sha256", "", "The digest of a body of any size, read at rate bytes a second if that is given", digest},
		{"GET /bytes", "/bytes?n=1024", "n bytes, streamed at the client's pace", streamBytes},
		{"GET /sleep", "/sleep?ms=500", "ok after ms milliseconds, while the loop serves others", sleep},
		{"GET /limited", "/limited?ms=500", "The same while holding a permit, or 429 if too many are waiting", limited(permits)},
		{"GET /cpu", "/cpu?rounds=1000000", "SHA-256 applied rounds times; how is slice, pool or block", cpu},
		{"GET /events", "/events", "A server-sent event every 100 ms", events},
		{"GET /whoami", "/whoami", "The process and worker that took this connection", whoami},
		{"GET /panic", "/panic", "A handler that panics, which costs only its request", crash},
	}
	mux := server.NewMux()
	mux.Handle("GET /{$}", index(routes))
	for _, r := range routes {
		mux.Handle(r.Pattern, r.handler)
	}
	return mux
}

func plaintext(w *server.Response, _ *server.Request) error { return w.Text(http.StatusOK, greeting) }

func greetJSON(w *server.Response, _ *server.Request) error {
	return w.JSON(http.StatusOK, struct {
		Message string `json:"message"`
	}{greeting})
}

func echoBody(w *server.Response, r *server.Request) error {
	body, err := r.ReadBody()
	if err != nil {
		return err
	}
	// A browser must not run what a client sent.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	return w.Bytes(http.StatusOK, cmp.Or(r.Header("Content-Type"), "application/octet-stream"), body)
}

var filler = bytes.Repeat([]byte("0123456789abcdef"), 4<<10)

func streamBytes(w *server.Response, r *server.Request) error {
	left, err := number(r, "n", 0, math.MaxInt64)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(left, 10))
	for ; left > 0 && err == nil; left -= int64(len(filler)) {
		_, err = w.Write(filler[:min(left, int64(len(filler)))])
	}
	return err
}

func sleep(w *server.Response, r *server.Request) error {
	d, err := milliseconds(r, "ms")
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
		if _, err := milliseconds(r, "ms"); err != nil {
			return err // a mistake is not worth a place in the queue
		}
		return guarded(w, r)
	}
}

func events(w *server.Response, r *server.Request) error {
	stream, err := w.Events()
	for n := 1; err == nil; n++ {
		if err = stream.Send(server.Event{ID: strconv.Itoa(n), Data: "tick " + strconv.Itoa(n)}); err == nil {
			err = r.Task().Sleep(100 * time.Millisecond)
		}
	}
	return err
}

func whoami(w *server.Response, r *server.Request) error {
	return w.JSON(http.StatusOK, struct {
		PID    int    `json:"pid"`
		Worker int    `json:"worker"`
		Remote string `json:"remote"`
	}{os.Getpid(), r.Worker().ID(), r.RemoteAddr().String()})
}

func crash(*server.Response, *server.Request) error { panic("the demo was asked to panic") }
