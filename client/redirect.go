package client

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/scheduler"
)

// safeElsewhere has the fields that follow a redirect to another origin. Any other may be a credential, such as X-Api-Key.
var safeElsewhere = []string{"accept", "accept-encoding", "accept-language", "content-type", "range", "user-agent"}

// location returns where the reply redirects to, if that is to be followed.
func (x *exchange) location() string {
	switch x.call.Reply.Status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		if x.client.cfg.MaxRedirects > 0 && (!x.streamed || x.becomesGet()) {
			return x.call.Field("location")
		}
	}
	return ""
}

func (x *exchange) becomesGet() bool {
	status, method := x.call.Reply.Status, x.call.Request.Method
	return status == http.StatusSeeOther && method != http.MethodHead || status < http.StatusSeeOther && method == http.MethodPost
}

// redirect closes the call, and starts another.
func (x *exchange) redirect(t *scheduler.Task, location string) error {
	to, err := x.url.Parse(location)
	switch {
	case x.redirects == x.client.cfg.MaxRedirects:
		return fmt.Errorf("more than %d redirects", x.redirects)
	case err != nil:
		return fmt.Errorf("a redirect's Location is malformed: %w", errors.Unwrap(err))
	case x.url.Scheme == "https" && to.Scheme != "https":
		return errors.New("a redirect leads from https to another scheme")
	}
	r := &x.request
	r.Header = maps.Clone(r.Header)
	if x.becomesGet() {
		r.Method, r.Body, x.streamed = http.MethodGet, nil, false
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool { return strings.HasPrefix(strings.ToLower(name), "content-") })
	}
	if to.Scheme != x.url.Scheme || !strings.EqualFold(to.Host, x.url.Host) {
		r.Address, x.leftOrigin = "", true
		maps.DeleteFunc(r.Header, func(name string, _ []string) bool {
			return !slices.ContainsFunc(safeElsewhere, func(safe string) bool { return outbound.Is(name, safe) })
		})
	}
	x.close(t, nil)
	x.call.Reset()
	x.url = to
	x.redirects++
	return x.start(t)
}
