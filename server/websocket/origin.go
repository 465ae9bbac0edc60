package websocket

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rota/rota/internal/base/setting"
)

// site is an origin, or a pattern for some. Its host has a port unless that is the scheme's own.
type site struct{ scheme, host string }

type origins []site

func parseSite(text string) site {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/")
	switch scheme, host, found := strings.Cut(text, "://"); {
	case !found:
		return site{host: text}
	case scheme == "http":
		return site{scheme, strings.TrimSuffix(host, ":80")}
	case scheme == "https":
		return site{scheme, strings.TrimSuffix(host, ":443")}
	default:
		return site{scheme, host}
	}
}

func parseOrigins(problems *setting.Problems, patterns []string) (allowed origins) {
	for _, text := range patterns {
		s := parseSite(text)
		if name := strings.TrimPrefix(s.host, "*."); s.host != "*" && (name == "" || strings.ContainsAny(name, "*/?#@, ")) {
			problems.Add(fmt.Errorf("%q is not valid in Origins: write https://example.com, example.com, *.example.com or *", text))
		}
		allowed = append(allowed, s)
	}
	return allowed
}

// allow takes the scheme of this host's own pages on trust, as a proxy may have ended TLS.
func (allowed origins) allow(origin, host string) bool {
	page := parseSite(origin)
	if origin == "" || page.scheme != "" && page == parseSite(page.scheme+"://"+host) {
		return true
	}
	return slices.ContainsFunc(allowed, func(pattern site) bool {
		if pattern.scheme == "" {
			pattern = parseSite(page.scheme + "://" + pattern.host)
		}
		suffix, isWild := strings.CutPrefix(pattern.host, "*")
		return pattern.scheme == page.scheme && (pattern.host == page.host || isWild && strings.HasSuffix(page.host, suffix))
	})
}
