package outbound

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/wire/http1"
)

// Request is what a call sends. Its strings must be valid, and Fields has none that frames a body or belongs to a connection.
type Request struct {
	Method, Host, Target string
	Fields               []Field
	// Body is on loan until the call is closed.
	Body []byte
	// Streamed says that the body comes from Send. Length is then its size, or -1.
	Streamed bool
	Length   int64
	// Expects holds the body back until the upstream asks for it.
	Expects bool
	// Upgrade names the protocols that the connection may switch to.
	Upgrade string
	// Idempotent says that sending it twice does no harm, whatever its method.
	Idempotent bool
}

// OriginOf returns where a URL of the scheme http or https leads.
func OriginOf(u *url.URL) (Origin, error) {
	host, port := u.Hostname(), u.Port()
	switch {
	case u.Scheme != "http" && u.Scheme != "https":
		return Origin{}, errors.New("the URL must begin with http:// or https://")
	case host == "":
		return Origin{}, errors.New("the URL has no host")
	case u.Scheme == "https":
		return Origin{Address: addressOf(u.Host, host, port, "443"), ServerName: host}, nil
	default:
		return Origin{Address: addressOf(u.Host, host, port, "80")}, nil
	}
}

func addressOf(authority, host, port, defaultPort string) string {
	if port != "" {
		return authority
	}
	return net.JoinHostPort(host, defaultPort)
}

var anyLength = http1.Limits{RequestLine: 1 << 20}

// Check reports a part of r's first line that could not be sent as it is.
func (r *Request) Check() error {
	if r.Method == http.MethodConnect {
		return errors.New("CONNECT is not supported")
	}
	if err := http1.CheckRequest(r.Method, r.Host, r.Target, &anyLength); err != nil {
		return err
	}
	return nil
}

// Add adds a field, unless it is one that the transport sets. It refuses text that could start another field.
func (r *Request) Add(name, value string) error {
	value, clean := http1.TrimValue(value)
	switch {
	case !http1.ValidName(name):
		return fmt.Errorf("%q is not a valid header name", name)
	case !clean:
		return fmt.Errorf("the value of %s has a control character", name)
	case Is(name, "te") && Is(value, "trailers"), !BelongsToHop(name) && !Is(name, "host") && !Is(name, "content-length") && !Is(name, "expect"):
		r.Fields = append(r.Fields, Field{Name: name, Value: value})
	}
	return nil
}

// Is reports whether name is lower, in any letter case.
func Is(name, lower string) bool {
	return len(name) == len(lower) && http1.EqualFoldString(name, lower)
}

// BelongsToHop reports whether a field concerns only one connection, even if Connection does not name it (RFC 9110, section 7.6.1).
func BelongsToHop(name string) bool {
	return Is(name, "connection") || Is(name, "keep-alive") || Is(name, "transfer-encoding") ||
		Is(name, "upgrade") || Is(name, "te") || Is(name, "proxy-connection")
}

// Inheritance is what a request that is being served passes on to the calls that are made for it.
type Inheritance struct{ RequestID, TraceParent, TraceState string }

// Inherited returns that of the request which values belongs to, or nil. values may be nil.
func Inherited(values context.Context) *Inheritance {
	if values == nil {
		return nil
	}
	if scope, ok := values.Value(logqueue.ScopeKey{}).(interface{ Inheritance() *Inheritance }); ok {
		return scope.Inheritance()
	}
	return nil
}
