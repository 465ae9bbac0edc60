package proxy

// This file makes the request that is sent upstream.

import (
	"cmp"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rota/rota/internal/outbound"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/internal/exchange"
)

var (
	errOutsidePrefix = server.Error(http.StatusNotFound, "")
	errDotSegment    = server.Error(http.StatusBadRequest, "the path has a .. segment")
	errConnect       = server.Error(http.StatusMethodNotAllowed, "")
)

// prepare may await, in OnRequest.
func (f *forwarding) prepare(r *server.Request) (err error) {
	in, out := f.in, &f.call.Request
	out.Method = in.MethodName()
	if out.Method == http.MethodConnect {
		return errConnect
	}
	all := string(in.Host) + string(in.Path) + string(in.RawQuery) // one allocation
	f.host, f.path, f.query = all[:len(in.Host)], all[len(in.Host):][:len(in.Path)], all[len(in.Host)+len(in.Path):]
	f.ownHost = true
	if f.path, err = stripPrefix(f.path, f.proxy.cfg.StripPrefix); err != nil {
		return err
	}
	out.Fields = in.Transport.AppendHeader(out.Fields)
	f.filterFields()
	if hook := f.proxy.cfg.OnRequest; hook != nil {
		if err := f.rewrite(hook, r); err != nil {
			return err
		}
	}
	return f.prepareBody()
}

// stripPrefix compares whole segments, decoded, as the Mux does.
func stripPrefix(path, prefix string) (string, error) {
	for want := range strings.SplitSeq(strings.TrimPrefix(prefix, "/"), "/") {
		if want == "" {
			continue
		}
		segment, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
		if decoded, _ := url.PathUnescape(segment); decoded != want && segment != want {
			return "", errOutsidePrefix
		}
		path = path[len("/")+len(segment):]
	}
	if leadsUp(path) {
		return "", errDotSegment
	}
	return cmp.Or(path, "/"), nil
}

// leadsUp reports whether some upstream would read a segment of path as "..", and so serve what the route does not cover.
func leadsUp(path string) bool {
	if !strings.Contains(path, "..") && !strings.Contains(path, "%") {
		return false
	}
	decoded, _ := url.PathUnescape(path)
	for segment := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == ".." {
			return true
		}
	}
	return false
}

// filterFields takes out the fields of the client's connection, and only then adds its own, which Connection therefore cannot name.
func (f *forwarding) filterFields() {
	in, out := f.in, &f.call.Request
	peer := in.Transport.RemoteAddr()
	trusted := !in.Service.Cfg.Proxies.Empty() && in.Service.Cfg.Proxies.Has(peer)
	var named, upgrade, proto, host string
	wantsTrailers, inherited := false, outbound.Inherited(in.LogScope)
	out.Fields = slices.DeleteFunc(out.Fields, func(field outbound.Field) bool {
		switch name, value := field.Name, field.Value; {
		case outbound.Is(name, "connection"):
			named = joinList(named, value)
		case outbound.Is(name, "upgrade"):
			upgrade = joinList(upgrade, value)
		case outbound.Is(name, "te"):
			wantsTrailers = wantsTrailers || exchange.HasToken(value, "trailers")
		case in.Response.WriterEncoding != "" && outbound.Is(name, "accept-encoding"): // or the reply would be encoded twice
		case outbound.Is(name, "expect"):
			out.Expects = true
		case outbound.Is(name, "content-type"):
			f.grpc = isGRPC(value)
			return false
		case outbound.Is(name, "x-request-id"):
			return inherited != nil
		case trusted && outbound.Is(name, "x-forwarded-proto"):
			proto = value
		case trusted && outbound.Is(name, "x-forwarded-host"):
			host = value
		case trusted && (outbound.Is(name, "x-forwarded-port") || outbound.Is(name, "x-forwarded-prefix")):
			return false
		default:
			return outbound.BelongsToHop(name) || outbound.Is(name, "host") || outbound.Is(name, "content-length") ||
				outbound.Is(name, "proxy-authorization") || isForwarding(name)
		}
		return true
	})
	out.Fields = dropNamed(out.Fields, named)
	// After a switch to h2c, the client's requests would reach the upstream unseen.
	if in.Owner != nil && in.ContentLength == 0 && exchange.HasToken(named, "upgrade") && !strings.Contains(strings.ToLower(upgrade), "h2") {
		out.Upgrade = upgrade
	}
	f.add("TE", "trailers", wantsTrailers)
	f.addForwarding(peer, trusted, proto, host)
	if inherited != nil {
		f.add("X-Request-Id", inherited.RequestID, true)
	}
}

func (f *forwarding) add(name, value string, wanted bool) {
	if out := &f.call.Request; wanted && value != "" {
		out.Fields = append(out.Fields, outbound.Field{Name: name, Value: value})
	}
}

func joinList(list, more string) string {
	if list == "" {
		return more
	}
	return list + ", " + more
}

// dropNamed takes out the fields that a Connection field names.
func dropNamed(fields []outbound.Field, named string) []outbound.Field {
	if named == "" || outbound.Is(named, "keep-alive") || outbound.Is(named, "close") {
		return fields
	}
	names := map[string]bool{}
	for name := range exchange.Tokens(strings.ToLower(named)) {
		names[name] = true
	}
	return slices.DeleteFunc(fields, func(f outbound.Field) bool { return names[strings.ToLower(f.Name)] })
}

// isForwarding also knows the spellings with an underscore, which CGI and its heirs cannot tell from a hyphen.
func isForwarding(name string) bool {
	if first := name[0] | 0x20; first != 'x' && first != 'f' && first != 't' {
		return false
	}
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	return strings.HasPrefix(name, "x-forwarded") || name == "forwarded" || name == "x-real-ip" || name == "x-client-ip" || name == "true-client-ip"
}

// addForwarding names only the client that trusted proxies vouch for, so that an upstream may believe the first entry.
func (f *forwarding) addForwarding(peer net.Addr, trusted bool, proto, host string) {
	chain := ipOf(peer)
	if client := f.in.ForwardedClient(); trusted && client != nil && ipOf(client) != chain {
		chain = strings.TrimSuffix(ipOf(client)+", "+chain, ", ")
	}
	if proto == "" && f.in.Transport.TLS() != nil {
		proto = "https"
	}
	f.add("X-Forwarded-For", chain, true)
	f.add("X-Forwarded-Proto", cmp.Or(proto, "http"), true)
	f.add("X-Forwarded-Host", cmp.Or(host, f.host), true)
}

func ipOf(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap().WithZone("").String()
	}
	return ""
}

func (f *forwarding) rewrite(hook func(*Request, *server.Request) error, r *server.Request) error {
	out := &f.call.Request
	changed := &Request{Method: out.Method, Host: f.host, Path: f.path, RawQuery: f.query, Header: http2.HeaderOf(out.Fields)}
	if err := hook(changed, r); err != nil {
		return err
	}
	f.ownHost = changed.Host == f.host
	out.Method, f.host, f.path, f.query, out.Fields = changed.Method, changed.Host, changed.Path, changed.RawQuery, out.Fields[:0]
	for name, values := range changed.Header {
		for _, value := range values {
			if err := out.Add(name, value); err != nil {
				return err
			}
		}
	}
	return (&outbound.Request{Method: out.Method, Host: f.host, Target: cmp.Or(joinTarget("", f.path, f.query), "?")}).Check()
}

func joinTarget(base, path, query string) string {
	if query == "" {
		return base + path
	}
	return base + path + "?" + query
}

// prepareBody sends a body that has all come, or that middleware has read, as a whole one. That needs no task, and can be sent again.
func (f *forwarding) prepareBody() error {
	in, out := f.in, &f.call.Request
	switch {
	case in.ContentLength == 0:
	case in.BodyRead:
		out.Body, out.Expects = in.WholeBody, false
	case len(in.WholeBody) > 0:
		return server.Error(http.StatusRequestEntityTooLarge, "") // middleware has read a part, and given up
	case in.ContentLength > 0 && in.Transport.BodyArrived() && len(in.Transport.Trailers()) == 0:
		body, err := in.NextBodyBytes(in.Task, math.MaxInt)
		out.Body, out.Expects = body, false
		return err
	default:
		out.Streamed, out.Length = true, in.ContentLength
	}
	return nil
}

// requestTrailer is called once the body has ended.
func (f *forwarding) requestTrailer() []outbound.Field {
	var clean outbound.Request
	for name, values := range f.in.Transport.Trailers() {
		for _, value := range values {
			if !isForwarding(name) && http1.ValidName(name) {
				_ = clean.Add(name, value) // the server has checked it
			}
		}
	}
	return clean.Fields
}
