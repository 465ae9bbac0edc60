// Package relay holds the http.Handler that Rota and net/http both run in the
// upstream row.
package relay

import (
	"io"
	"net/http"

	"github.com/rota/rota/bench/compare/internal/peer"
)

const (
	// Path is where the handler is served.
	Path = "/relay"
	// MaxCallers is how many requests it serves at once without closing upstream connections.
	MaxCallers = 256

	maxBody = 4 << 10
)

// Handler answers with what the server at address has at /plaintext.
func Handler(address string) http.Handler {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: MaxCallers, IdleConnTimeout: peer.IdleTimeout}}
	url := "http://" + address + "/plaintext"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := forward(w, r, client, url); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
}

func forward(w http.ResponseWriter, r *http.Request, client *http.Client, url string) error {
	call, err := http.NewRequestWithContext(r.Context(), http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := client.Do(call)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	// Not io.Copy, which would compare the servers' ReadFrom methods.
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxBody))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", reply.Header.Get("Content-Type"))
	w.WriteHeader(reply.StatusCode)
	_, _ = w.Write(body) // The server closes the connection on failure.
	return nil
}
