package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/outbound"
)

const (
	// failuresToEject is how many in a row take an upstream out of the rotation.
	failuresToEject = 5
	// An ejection lasts twice as long each time, until a request succeeds.
	firstEjection, longestEjection = time.Second, 30 * time.Second
)

// upstream is one server, and what all workers know of its health.
type upstream struct {
	name     string
	origin   outbound.Origin
	host     string
	basePath string

	failures  atomic.Int32 // in a row
	ejected   atomic.Bool
	unhealthy atomic.Bool // by its health check

	mu           sync.Mutex
	ejectedUntil time.Time
	ejection     time.Duration // the length of the last
	nextCheck    time.Time
	failedChecks int
}

// parseUpstream returns nil for empty text.
func parseUpstream(text string) (_ *upstream, err error) {
	u := &upstream{name: text}
	switch {
	case text == "":
		return nil, nil
	case strings.HasPrefix(text, "unix:"):
		u.origin.Address, u.host = text, "localhost"
	case strings.Contains(text, "://"):
		err = u.parseURL(text)
	case strings.Trim(text, ":0123456789") == "" && strings.LastIndexByte(text, ':') <= 0: // only a port
		err = u.parseURL("http://localhost:" + strings.TrimPrefix(text, ":"))
	default:
		err = u.parseURL("http://" + text)
	}
	if err == nil {
		_, err = driver.ParseAddress(u.origin.Address)
	}
	if err != nil {
		return nil, fmt.Errorf("the upstream %q: %w", u.name, err)
	}
	return u, nil
}

func (u *upstream) parseURL(text string) error {
	at, err := url.Parse(text)
	if err != nil {
		return errors.Unwrap(err)
	}
	if at.User != nil || at.RawQuery != "" || at.Fragment != "" {
		u.name = at.Redacted()
		return errors.New("it can have no user, query or fragment: set those in OnRequest")
	}
	protocol := outbound.Negotiated
	if at.Scheme == "h2c" {
		at.Scheme, protocol = "http", outbound.HTTP2
	}
	u.origin, err = outbound.OriginOf(at)
	u.origin.Protocol, u.host, u.basePath = protocol, at.Host, strings.TrimRight(at.EscapedPath(), "/")
	return err
}

func (u *upstream) available() bool { return !u.unhealthy.Load() && (!u.ejected.Load() || u.readmit()) }

// readmit ends an ejection whose time is up. One more failure then begins the next.
func (u *upstream) readmit() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ejected.Store(time.Now().Before(u.ejectedUntil))
	return !u.ejected.Load()
}

func (u *upstream) succeeded() {
	if u.failures.Load() == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.failures.Store(0)
	u.ejected.Store(false)
	u.ejection = 0
}

// failed ejects most of the upstreams only if they cannot be reached. Otherwise
// an overload, or a request that fails everywhere, would leave all the work to a few.
func (u *upstream) failed(cause error, all []*upstream, log *slog.Logger) {
	if u.failures.Add(1) < failuresToEject || len(all) == 1 {
		return
	}
	u.failures.Store(failuresToEject)
	out := 1
	for _, other := range all {
		if other != u && !other.available() {
			out++
		}
	}
	if 2*out > len(all) && !errors.Is(cause, outbound.ErrConnect) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.ejected.Swap(true) {
		u.ejection = min(cmp.Or(2*u.ejection, firstEjection), longestEjection)
		u.ejectedUntil = time.Now().Add(u.ejection)
		log.Warn("an upstream keeps failing: ejecting it", "upstream", u.name, "for", u.ejection, "error", cause)
	}
}
