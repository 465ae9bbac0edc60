package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

type protocol uint8

const (
	protocolHTTP protocol = iota
	protocolWebSocket
	protocolEcho
	protocolUDP // an echo of datagrams
)

func (p protocol) isEcho() bool { return p == protocolEcho || p == protocolUDP }

type scheme struct {
	protocol protocol
	secure   bool
	port     string // the default, if there is one
}

var schemes = map[string]scheme{
	"http": {protocolHTTP, false, "80"}, "https": {protocolHTTP, true, "443"},
	"ws": {protocolWebSocket, false, "80"}, "wss": {protocolWebSocket, true, "443"},
	"tcp": {protocolEcho, false, ""}, "tls": {protocolEcho, true, ""}, "udp": {protocolUDP, false, ""},
}

var (
	schemePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	barePort     = regexp.MustCompile(`^:?([0-9]+(?:[/?#]|$))`)
	unsendable   = regexp.MustCompile(`[^!-~]+`)
	secretField  = regexp.MustCompile(`(?i)((?:^|&)[^&=]*(?:auth|credential|jwt|key|pass|pwd|secret|session|sig|token)[^&=]*=)[^&]*`)
)

// target is a URL that was checked.
type target struct {
	scheme
	url *url.URL
}

// parseTarget's errors never quote text, which may hold a password.
func parseTarget(text string) (target, error) {
	name, rest := "http", strings.TrimSpace(text)
	if prefix := schemePrefix.FindStringSubmatch(rest); prefix != nil {
		name, rest = strings.ToLower(prefix[1]), rest[len(prefix[0]):]
	}
	known, ok := schemes[name]
	if !ok {
		return target{}, fmt.Errorf("its scheme is %s, and must be http, https, ws, wss, tcp, tls or udp", name)
	}
	u, err := url.Parse(name + "://" + barePort.ReplaceAllString(rest, "localhost:$1"))
	switch {
	case err != nil && strings.Contains(rest, "@"):
		return target{}, errors.New("write scheme://user:password@host:port/path, with %XX for punctuation in the password")
	case err != nil:
		return target{}, errors.Unwrap(err)
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	u.RawQuery = unsendable.ReplaceAllStringFunc(u.RawQuery, url.PathEscape)
	if u.Path == "" && !known.protocol.isEcho() {
		u.Path = "/"
	}
	t := target{known, u}
	return t, t.check()
}

func (t target) check() error {
	port, err := strconv.ParseUint(cmp.Or(t.url.Port(), t.port), 10, 16)
	switch {
	case t.url.Hostname() == "":
		return errors.New("it has no host: write one such as http://localhost:8080/")
	case t.url.Hostname() == "unix": // which a loop would take for the path of a socket
		return errors.New("a Unix socket cannot be a target")
	case strings.HasSuffix(t.url.Host, ":") || t.url.Port()+t.port == "":
		return errors.New("its port is missing")
	case err != nil || port == 0:
		return errors.New("its port must be from 1 to 65535")
	case t.protocol.isEcho() && (t.url.RequestURI() != "/" || t.url.User != nil):
		return errors.New("an echo server has only a host and a port")
	}
	return nil
}

func (t target) address() string {
	return net.JoinHostPort(t.url.Hostname(), cmp.Or(t.url.Port(), t.port))
}

// String leaves out the user, the password, and the query's values whose names suggest a secret.
func (t target) String() string {
	public := *t.url
	public.User, public.RawQuery = nil, secretField.ReplaceAllString(public.RawQuery, "${1}REDACTED")
	return public.String()
}
