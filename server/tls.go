package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/rota/rota/cluster"
	"github.com/rota/rota/internal/base/seam"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/session"
)

// HTTPS is [Server.HTTP] over TLS; [TLSFromFiles] makes a cfg that follows renewals.
// Clients that ask for HTTP/2 get it, unless cfg.NextProtos is set and lacks "h2".
// cfg is copied, but its SetSessionTicketKeys works at any time.
func (s *Server) HTTPS(address string, h Handler, cfg *tls.Config) *cluster.Listener {
	return s.listenTLS(address, s.httpOpeners(address, h), cfg, offeringHTTP(cfg))
}

// TLS is [Server.TCP] over TLS. The handler's Open follows the handshake.
func (s *Server) TLS(address string, h TCPService, cfg *tls.Config) *cluster.Listener {
	return s.listenTLS(address, s.tcpOpeners(address, h), cfg, cfg.Clone())
}

// listenTLS serves with cfg, which is the listener's own copy of given.
func (s *Server) listenTLS(address string, o openers, given, cfg *tls.Config) *cluster.Listener {
	if cfg == nil || len(cfg.Certificates) == 0 && cfg.GetCertificate == nil && cfg.GetConfigForClient == nil {
		s.problems.Add(fmt.Errorf("the TLS listener on %q: %w", address, errNoCertificate))
	}
	withGivenKeys := followingTicketKeys(cfg, given)
	ln := s.listen(address, func(w *cluster.Worker, c *reactor.Conn) reactor.Handler {
		current := cfg
		if hasTicketKeys(given) {
			current = withGivenKeys
		}
		return c.AcceptTLS(current, func(c *reactor.Conn) reactor.Handler {
			return seam.Open(w).TakeOver(c, func(c *reactor.Conn) reactor.Handler { return o.open(w, c) })
		})
	})
	o.protocol += " over TLS"
	if s.Role() == cluster.Standalone { // crypto/tls can move within its process
		o.allowMoves(ln)
	}
	seam.Open(ln).OnMoveTLS(func() {
		o.allowMoves(ln)
		if cfg != nil { // or else Start reports that
			session.Sockets.LetTLSMove(cfg)
			session.Sockets.LetTLSMove(withGivenKeys)
		}
	})
	seam.Open(ln).OnTicketKeys(cfg.SetSessionTicketKeys)
	return ln
}

var errNoCertificate = errors.New("it has no certificate")

// offeringHTTP returns a copy of cfg with the protocols to offer, as has each config that it picks for a client.
func offeringHTTP(cfg *tls.Config) *tls.Config {
	cfg = cfg.Clone()
	if cfg == nil {
		return nil
	}
	if cfg.NextProtos == nil && http2Enabled() {
		cfg.NextProtos = []string{"h2"}
	}
	if !slices.Contains(cfg.NextProtos, "http/1.1") {
		cfg.NextProtos = append(slices.Clip(cfg.NextProtos), "http/1.1")
	}
	if pick := cfg.GetConfigForClient; pick != nil {
		cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			picked, err := pick(hello)
			if picked != nil && picked.NextProtos == nil {
				picked = picked.Clone()
				picked.NextProtos = cfg.NextProtos
			}
			return picked, err
		}
	}
	return cfg
}
