package h1

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

var (
	replyBadTarget  = &exchange.ErrorReply{Status: http.StatusBadRequest, Message: "malformed request target"}
	replyBadTrailer = &exchange.ErrorReply{Status: http.StatusBadRequest, Message: "a field that frames the body cannot be a trailer"}
)

// cachedAddrs is the idle handler of a connection that has served an http.Handler.
// Each of those is given both addresses, which are costly to look up.
type cachedAddrs struct {
	*Service
	local    net.Addr
	remote   string
	deadline *lastingDeadline // nil unless a handler set one
}

func (a *cachedAddrs) OnData(c *reactor.Conn, p []byte) { a.begin(c, a, p) }

func (s *connSession) cacheAddrs() *cachedAddrs {
	if s.addrs != nil {
		return s.addrs
	}
	// Nearly all connections have the same local address, so they share one.
	if local := s.Conn.LocalAddr(); local != nil && !sameAddress(local, s.service.lastLocal) {
		s.service.lastLocal = local
	}
	s.addrs = &cachedAddrs{Service: s.service, local: s.service.lastLocal, remote: s.Conn.RemoteAddr().String()}
	return s.addrs
}

func sameAddress(a, b net.Addr) bool {
	first, isTCP := a.(*net.TCPAddr)
	second, _ := b.(*net.TCPAddr)
	return isTCP && first.AddrPort() == second.AddrPort()
}

// FillRequest cuts all its strings from one copy of the head.
func (s *connSession) FillRequest(r *http.Request, target *url.URL) (net.Addr, error) {
	p, head, addrs := &s.parser, string(s.head), s.cacheAddrs()
	r.Method, r.RequestURI, r.Host = p.Method.In(head), p.Target.In(head), p.Host.In(head)
	r.Proto = head[p.Target.End+1:][:len("HTTP/1.1")]
	r.ProtoMajor, r.ProtoMinor = 1, int(r.Proto[len("HTTP/1.")]-'0')
	r.ContentLength, r.Close, r.RemoteAddr, r.TLS = p.ContentLength, p.Close, addrs.remote, s.Conn.TLS()
	r.Header = make(http.Header, len(p.Fields))

	values := make([]string, 0, max(len(p.Fields)-1, 0))
	for _, f := range p.Fields {
		name, value := http.CanonicalHeaderKey(f.Name.In(head)), f.Value.In(head)
		switch earlier := r.Header[name]; {
		case name == "Host" || name == "Transfer-Encoding":
		case earlier == nil:
			values = append(values, value)
			r.Header[name] = values[len(values)-1 : len(values) : len(values)]
		case name != "Content-Length":
			r.Header[name] = append(earlier, value)
		}
	}
	if pragma := r.Header["Pragma"]; pragma != nil && pragma[0] == "no-cache" && r.Header["Cache-Control"] == nil {
		r.Header["Cache-Control"] = []string{"no-cache"}
	}
	if p.ContentLength < 0 {
		r.TransferEncoding, r.Trailer = []string{"chunked"}, announcedTrailers(r.Header)
		for _, name := range [...]string{"Content-Length", "Trailer", "Transfer-Encoding"} {
			if _, announced := r.Trailer[name]; announced {
				return nil, exchange.AsError(replyBadTrailer)
			}
		}
	}
	if path := p.Path.In(head); p.Path.Start == p.Target.Start && isPlainPath(path) {
		target.Path, target.RawQuery = path, p.Query.In(head)
		target.ForceQuery = len(r.RequestURI) == len(path)+len("?")
		r.URL = target
		return addrs.local, nil
	}
	return addrs.local, parseTarget(r)
}

// isPlainPath reports whether path is the same escaped and unescaped.
func isPlainPath(path string) bool {
	for i := range len(path) {
		if c := path[i]; (c|0x20)-'a' >= 26 && (c < '+' || c > ';') && c != '_' {
			return false
		}
	}
	return path != ""
}

func parseTarget(r *http.Request) (err error) {
	target, isAuthority := r.RequestURI, r.Method == http.MethodConnect && !strings.HasPrefix(r.RequestURI, "/")
	if isAuthority {
		target = "http://" + target
	}
	if r.URL, err = url.ParseRequestURI(target); err != nil {
		return exchange.AsError(replyBadTarget)
	}
	if isAuthority {
		r.URL.Scheme = ""
	}
	return nil
}

func announcedTrailers(header http.Header) (trailer http.Header) {
	for name := range exchange.Tokens(strings.Join(header["Trailer"], ",")) {
		if trailer == nil {
			trailer = http.Header{}
		}
		trailer[http.CanonicalHeaderKey(name)] = nil
	}
	delete(header, "Trailer")
	return trailer
}
