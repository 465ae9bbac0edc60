package peer

import "net/http"

// NewServer returns net/http's server with its timeouts on. cleartextHTTP2 adds HTTP/2 without TLS to its defaults.
func NewServer(handler http.Handler, cleartextHTTP2 bool) *http.Server {
	s := &http.Server{Handler: handler, ReadTimeout: ReadTimeout, WriteTimeout: WriteTimeout, IdleTimeout: IdleTimeout}
	if cleartextHTTP2 {
		s.Protocols = new(http.Protocols)
		s.Protocols.SetHTTP1(true)
		s.Protocols.SetHTTP2(true)
		s.Protocols.SetUnencryptedHTTP2(true)
	}
	return s
}
