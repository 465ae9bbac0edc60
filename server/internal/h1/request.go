package h1

import (
	"crypto/tls"
	"net"
	"net/http"
	"strings"

	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
)

func (s *connSession) LocalAddr() net.Addr { return s.Conn.LocalAddr() }

func (s *connSession) RemoteAddr() net.Addr { return s.Conn.RemoteAddr() }

func (s *connSession) IsDraining() bool { return s.service.Drain.DrainNotified(s.Conn) }

func (s *connSession) PeerFinished() bool { return s.ended }

func (s *connSession) TLS() *tls.ConnectionState { return s.Conn.TLS() }

func (s *connSession) Proto() string {
	if s.parser.Minor == 0 {
		return "HTTP/1.0"
	}
	return "HTTP/1.1"
}

func (s *connSession) Header(name string) string {
	for _, f := range s.parser.Fields {
		if http1.EqualFold(f.Name.Of(s.head), name) {
			return string(f.Value.Of(s.head))
		}
	}
	return ""
}

func (s *connSession) HeaderList(name string) string {
	var values []string
	for _, f := range s.parser.Fields {
		if http1.EqualFold(f.Name.Of(s.head), name) {
			values = append(values, string(f.Value.Of(s.head)))
		}
	}
	return strings.Join(values, ",")
}

func (s *connSession) Headers() http.Header {
	head, all := string(s.head), make(http.Header, len(s.parser.Fields))
	for _, f := range s.parser.Fields {
		all.Add(f.Name.In(head), f.Value.In(head))
	}
	return all
}

func (s *connSession) AppendHeader(fields []http2.Field) []http2.Field {
	head := string(s.head)
	for _, f := range s.parser.Fields {
		fields = append(fields, http2.Field{Name: f.Name.In(head), Value: f.Value.In(head)})
	}
	return fields
}

func (s *connSession) Trailers() http.Header {
	all := http.Header{}
	if s.upload.chunked && s.upload.chunks.Done() {
		for _, t := range s.upload.chunks.Trailers {
			all.Add(t.Name, t.Value)
		}
	}
	return all
}
