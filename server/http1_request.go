package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"strings"

	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/internal/wire/http1"
)

func (s *http1Session) localAddr() net.Addr  { return s.conn.LocalAddr() }
func (s *http1Session) remoteAddr() net.Addr { return s.conn.RemoteAddr() }
func (s *http1Session) isDraining() bool     { return seam.Open(s.service.worker).Warned(s.conn) }
func (s *http1Session) peerFinished() bool   { return s.ended }

func (s *http1Session) tls() *tls.ConnectionState { return s.conn.TLS() }

func (s *http1Session) proto() string {
	if s.parser.Minor == 0 {
		return "HTTP/1.0"
	}
	return "HTTP/1.1"
}

func (s *http1Session) header(name string) string {
	for _, f := range s.parser.Fields {
		if http1.EqualFold(f.Name.Of(s.head), name) {
			return string(f.Value.Of(s.head))
		}
	}
	return ""
}

func (s *http1Session) headerList(name string) string {
	var values []string
	for _, f := range s.parser.Fields {
		if http1.EqualFold(f.Name.Of(s.head), name) {
			values = append(values, string(f.Value.Of(s.head)))
		}
	}
	return strings.Join(values, ",")
}

func (s *http1Session) headers() http.Header {
	head, all := string(s.head), make(http.Header, len(s.parser.Fields))
	for _, f := range s.parser.Fields {
		all.Add(f.Name.In(head), f.Value.In(head))
	}
	return all
}

func (s *http1Session) trailers() http.Header {
	all := http.Header{}
	if s.upload.chunked && s.upload.chunks.Done() {
		for _, t := range s.upload.chunks.Trailers {
			all.Add(t.Name, t.Value)
		}
	}
	return all
}
