package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/rota/rota/semaphore"
	"github.com/rota/rota/server"
)

const (
	plainText = "text/plain; charset=utf-8"
	// maxEcho is the server's default for a body that is read whole.
	maxEcho = 8 << 20
)

// answering turns a handler's error into the response, as the loop's handlers have it done for them.
func answering(h func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := h(w, r)
		if err == nil {
			return
		}
		answer, ok := errors.AsType[*server.StatusError](err)
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			answer = &server.StatusError{Status: http.StatusRequestEntityTooLarge, Message: err.Error()}
		} else if !ok {
			answer = &server.StatusError{Status: http.StatusBadRequest, Message: "the client closed the connection"}
		}
		http.Error(w, answer.Message, answer.Status)
	}
}

func writeText(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", plainText)
	_, _ = io.WriteString(w, text) // it fails only if the client has gone
}

func writeJSON[T any](w http.ResponseWriter, v T) {
	body, _ := json.Marshal(v) // the demo's types always encode
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func stdPlaintext(w http.ResponseWriter, _ *http.Request) { writeText(w, greeting) }
func stdJSON(w http.ResponseWriter, _ *http.Request)      { writeJSON(w, message{greeting}) }
func stdCrash(http.ResponseWriter, *http.Request)         { panic(panicText) }

func stdWhoami(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, identity{os.Getpid(), server.WorkerOf(r).ID(), r.RemoteAddr})
}

func readWhole(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxEcho {
		return nil, &http.MaxBytesError{Limit: maxEcho}
	}
	return io.ReadAll(http.MaxBytesReader(w, r.Body, maxEcho))
}

func stdSize(w http.ResponseWriter, r *http.Request) error {
	body, err := readWhole(w, r)
	if err == nil {
		writeText(w, strconv.Itoa(len(body)))
	}
	return err
}

func stdEcho(w http.ResponseWriter, r *http.Request) error {
	body, err := readWhole(w, r)
	if err != nil {
		return err
	}
	forbidScripts(w.Header().Set)
	w.Header().Set("Content-Type", cmp.Or(r.Header.Get("Content-Type"), octetStream))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
	return nil
}

func stdDigest(w http.ResponseWriter, r *http.Request) error {
	sum, err := newPacedHash(r.URL.Query(), func(d time.Duration) error { return pause(r.Context(), d) })
	if err == nil {
		_, err = io.Copy(sum, r.Body)
	}
	if err == nil {
		writeText(w, sum.hex())
	}
	return err
}

func stdBytes(w http.ResponseWriter, r *http.Request) error { return stdFiller(w, r, describeBytes) }

func stdText(w http.ResponseWriter, r *http.Request) error { return stdFiller(w, r, describeText) }

func stdFiller(w http.ResponseWriter, r *http.Request, describe func(set func(name, value string), n int64)) error {
	n, err := count(r.URL.Query(), "n")
	if err != nil {
		return err
	}
	describe(w.Header().Set, n)
	if r.Method != http.MethodHead {
		_ = writeFiller(w, n) // the client sees that the body is short
	}
	return nil
}

func stdSleep(w http.ResponseWriter, r *http.Request) error {
	d, err := milliseconds(r.URL.Query())
	if err == nil {
		err = pause(r.Context(), d)
	}
	if err == nil {
		writeText(w, "ok")
	}
	return err
}

func stdLimited(permits *semaphore.Semaphore) http.HandlerFunc {
	guarded := server.GuardHTTP(permits)(answering(stdSleep))
	return answering(func(w http.ResponseWriter, r *http.Request) error {
		_, err := milliseconds(r.URL.Query())
		if err == nil {
			guarded.ServeHTTP(w, r)
		}
		return err
	})
}

func stdCPU(w http.ResponseWriter, r *http.Request) error {
	rounds, err := count(r.URL.Query(), "rounds")
	if err != nil {
		return err
	}
	sum, err := rehash(rounds, r.Context().Err)
	if err == nil {
		writeText(w, sum)
	}
	return err
}

func stdEvents(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	control := http.NewResponseController(w)
	for n := 1; r.Method != http.MethodHead; n++ {
		fmt.Fprintf(w, "id: %d\ndata: tick %[1]d\n\n", n)
		if control.Flush() != nil || pause(r.Context(), eventPeriod) != nil {
			return
		}
	}
}
