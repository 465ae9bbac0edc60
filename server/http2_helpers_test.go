package server_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// h2Site is a site with an HTTP/2 client, whose streams have small windows.
type h2Site struct {
	*tlsSite
	client *http.Client
}

func h2Start(r *rig.Rig, cfg server.Config) *h2Site {
	s := &h2Site{tlsSite: tlsStart(r, cfg, nil)}
	s.client = s.clientFor(s.ln.Addr(), s.cert.Client())
	return s
}

// clientFor speaks nothing but HTTP/2, and without TLS if secure is nil.
func (s *tlsSite) clientFor(to net.Addr, secure *tls.Config) *http.Client {
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return s.Connect(to) },
		TLSClientConfig: secure, Protocols: new(http.Protocols), ExpectContinueTimeout: rig.Patience,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
	}
	transport.Protocols.SetHTTP2(secure != nil)
	transport.Protocols.SetUnencryptedHTTP2(secure == nil)
	s.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func h2Each(t *testing.T, cfg server.Config, test func(*h2Site)) {
	t.Helper()
	rig.Each(t, func(r *rig.Rig) { test(h2Start(r, cfg)) })
}

func h2Virtual(t *testing.T, cfg server.Config, test func(*h2Site)) {
	t.Helper()
	tcpVirtual(t, func(r *rig.Rig) { test(h2Start(r, cfg)) })
}

func (s *h2Site) mount(pattern string, h http.HandlerFunc) { s.handle(pattern, server.FromHTTP(h)) }

func (s *h2Site) request(method, path string, body io.Reader) *http.Request {
	request := s.httpSite.request(method, path, body)
	request.URL.Scheme = "https"
	return request
}

// open returns a response whose body is still to be read.
func (s *h2Site) open(request *http.Request) httpReply {
	s.Helper()
	response, err := s.client.Do(request)
	s.Must(err)
	s.Cleanup(func() { response.Body.Close() })
	s.equal("protocol", response.Proto, "HTTP/2.0")
	return httpReply{Response: response}
}

func (s *h2Site) ask(method, path string, body io.Reader) httpReply {
	s.Helper()
	return s.finish(s.open(s.request(method, path, body)))
}

func (s *h2Site) get(path string) httpReply {
	s.Helper()
	return s.ask(http.MethodGet, path, nil)
}

// upload returns a body without a length, and its writer.
func (s *h2Site) upload() (io.Reader, *io.PipeWriter) {
	body, w := io.Pipe()
	s.Cleanup(func() { w.Close() })
	return body, w
}
