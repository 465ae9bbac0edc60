package doctor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rota/rota/internal/metrics"
)

const (
	dialTimeout = 3 * time.Second
	// answerTimeout is long, since a starved service is one that must be diagnosed.
	answerTimeout = 10 * time.Second
	maxAnswer     = 64 << 20
)

var errNotAdmin = errors.New("it is not the admin endpoint of a Rota service, which has a port of its own")

// endpoint is a client of one admin endpoint.
type endpoint struct {
	address
	client http.Client
}

func newEndpoint(at address) *endpoint {
	dialer := net.Dialer{Timeout: dialTimeout}
	transport := &http.Transport{DialContext: dialer.DialContext, Proxy: http.ProxyFromEnvironment}
	if at.socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", at.socket)
		}
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &endpoint{at, http.Client{Transport: transport, CheckRedirect: stay}}
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	reason []byte
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("it answered %d %s", r.status, http.StatusText(r.status))
	if len(r.reason) == 0 || r.reason[0] == '<' { // a proxy's page says no more than its status
		return text
	}
	return fmt.Sprintf("%s: %.200s", text, r.reason)
}

func (e *endpoint) get(ctx context.Context, path string, query url.Values, patience time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it did not answer within %v", patience))
	defer cancel()
	page := e.base.JoinPath(path)
	page.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which the caller names
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxAnswer))
	if response.StatusCode != http.StatusOK {
		return nil, &refusal{response.StatusCode, bytes.TrimSpace(body)}
	}
	return body, err
}

func (e *endpoint) snapshot(ctx context.Context, patience time.Duration) (snapshot metrics.Snapshot, err error) {
	body, err := e.get(ctx, "debug/vitals", nil, patience)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusNotFound {
		return snapshot, fmt.Errorf("%w (/debug/vitals was not found)", errNotAdmin)
	} else if err != nil {
		return snapshot, err
	}
	// A field of the wrong type leaves the others decoded, so a newer version is known by its number.
	err = json.Unmarshal(body, &snapshot)
	switch {
	case snapshot.Version > metrics.Version:
		return snapshot, fmt.Errorf("its snapshots have version %d, and this rota reads version %d: use a newer rota", snapshot.Version, metrics.Version)
	case err != nil || snapshot.Version < 1 || len(snapshot.Bounds) == 0:
		return snapshot, fmt.Errorf("%w (/debug/vitals is not a snapshot)", errNotAdmin)
	}
	return snapshot, nil
}
