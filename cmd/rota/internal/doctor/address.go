package doctor

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/rota/rota/internal/driver"
)

// usualPort is the demo's, for a host that is typed with neither a scheme nor a port.
const usualPort = "8081"

var (
	errAddress = errors.New("write a URL, host:port, a port or unix:PATH")
	// pastedPage matches one of the endpoint's own pages, which leaves the prefix that it is served under.
	pastedPage = regexp.MustCompile(`(?i)(/(metrics|livez|readyz|debug/vitals|debug/pprof(/\w*)?))?/*$`)
)

// address is where an admin endpoint is served.
type address struct {
	base   url.URL
	socket string // the path of a Unix socket, if it is on one
}

func parseAddress(text string) (address, error) {
	text = strings.TrimSpace(text)
	if at, err := driver.ParseAddress(text); err == nil && at.Network == "unix" {
		return address{url.URL{Scheme: "http", Host: "localhost"}, at.Name}, nil
	}
	scheme, rest, hasScheme := strings.Cut(text, "://")
	if !hasScheme {
		scheme, rest = "http", text
	}
	host, path, _ := strings.Cut(rest, "/")
	host = strings.Join(strings.Fields(host), "")
	if strings.Trim(host, "0123456789") == "" {
		host = ":" + host
	}
	u, err := url.Parse(strings.TrimSpace(scheme) + "://" + host + "/" + path)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.HasSuffix(u.Host, ":") {
		return address{}, errAddress
	}
	name, port := strings.ToLower(u.Hostname()), u.Port()
	if !hasScheme {
		port = cmp.Or(port, usualPort)
	}
	// A service logs the address that it listens on, which may be every interface.
	if name == "" || net.ParseIP(name).IsUnspecified() {
		name = "127.0.0.1"
	}
	host = net.JoinHostPort(name, port)
	if _, err := driver.ParseAddress(host); err != nil && port != "" {
		return address{}, errAddress
	}
	prefix := pastedPage.ReplaceAllString(u.Path, "")
	return address{base: url.URL{Scheme: u.Scheme, User: u.User, Host: strings.TrimSuffix(host, ":"), Path: prefix}}, nil
}

func (a address) String() string {
	if a.socket != "" {
		return "unix:" + a.socket
	}
	return a.base.Redacted()
}
