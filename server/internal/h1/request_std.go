package h1

import (
	"net"
	"net/http"
	"net/url"

	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
)

var replyBadTrailer = &exchange.ErrorReply{Status: http.StatusBadRequest, Message: "a field that frames the body cannot be a trailer"}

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
		name, value := f.Name.In(head), f.Value.In(head)
		if http1.EqualFoldString(name, "host") || http1.EqualFoldString(name, "transfer-encoding") {
			continue
		}
		name = http.CanonicalHeaderKey(name)
		switch earlier := r.Header[name]; {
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
		r.TransferEncoding, r.Trailer = []string{"chunked"}, exchange.AnnouncedTrailers(r.Header)
		for _, name := range exchange.FramingFields {
			if _, announced := r.Trailer[name]; announced {
				return nil, exchange.AsError(replyBadTrailer)
			}
		}
	}
	path := p.Path.In(head)
	if p.Path.Start != p.Target.Start {
		path = ""
	}
	return addrs.local, exchange.SetURL(r, target, path, p.Query.In(head))
}
