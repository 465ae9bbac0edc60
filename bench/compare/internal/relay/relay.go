// Package relay holds the http.Handler that Rota and net/http both run in the
// upstream row, and net/http's for the fanout row.
package relay

import (
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const (
	// Path is where the handler is served.
	Path = "/relay"
	// FanOutPath is where the handler that makes three calls is served.
	FanOutPath = "/fanout"
	// MaxCallers is how many requests it serves at once without closing upstream connections.
	MaxCallers = 256

	maxBody = 4 << 10
)

// URL is what is asked of the server at address.
func URL(address string) string { return "http://" + address + "/plaintext" }

func newClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: MaxCallers, IdleConnTimeout: peer.IdleTimeout}}
}

// Handler answers with what the server at address has at /plaintext.
func Handler(address string) http.Handler {
	client, url := newClient(), URL(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetch(r, client, url).send(w)
	})
}

// FanOut is Handler with three calls at once. It answers with the first one's reply.
func FanOut(address string) http.Handler {
	client, url := newClient(), URL(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var second, third answer
		var others sync.WaitGroup
		others.Go(func() { second = fetch(r, client, url) })
		others.Go(func() { third = fetch(r, client, url) })
		first := fetch(r, client, url)
		others.Wait()
		first.err = errors.Join(first.err, second.err, third.err)
		first.send(w)
	})
}

type answer struct {
	status      int
	contentType string
	body        []byte
	err         error
}

func fetch(r *http.Request, client *http.Client, url string) answer {
	call, err := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
	if err != nil {
		return answer{err: err}
	}
	reply, err := client.Do(call)
	if err != nil {
		return answer{err: err}
	}
	defer reply.Body.Close()
	// Not io.Copy, which would compare the servers' ReadFrom methods.
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxBody))
	return answer{reply.StatusCode, reply.Header.Get("Content-Type"), body, err}
}

func (a answer) send(w http.ResponseWriter) {
	if a.err != nil {
		http.Error(w, a.err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", a.contentType)
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // The server closes the connection on failure.
}
