package server_test

import (
	"crypto/tls"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func TestSetSessionTicketKeysRotatesThemOnARunningServer(t *testing.T) {
	for name, picks := range map[string]bool{"one config": false, "a config picked for the client": true} {
		t.Run(name, func(t *testing.T) {
			tlsEach(t, func(r *rig.Rig, start tlsStarter) {
				var given *tls.Config
				s := start(r, server.Config{Workers: 2}, func(s *tlsSite, cfg *tls.Config) {
					given = cfg
					if picks {
						cfg.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.cert.Server(), nil }
					}
				})
				for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
					client := s.cert.Client()
					client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
					resumes := func() bool {
						conn := s.shake(s.ln.Addr(), client)
						defer conn.Close()
						s.wire(conn).wantAlive() // which reads the ticket
						return conn.ConnectionState().DidResume
					}
					s.equal("the first visit", resumes(), false)
					s.equal("the second", resumes(), true)
					given.SetSessionTicketKeys([][32]byte{{1}})
					s.equal("once the first keys are withdrawn", resumes(), false)
					given.SetSessionTicketKeys([][32]byte{{2}, {1}})
					s.equal("while the ticket's key is kept", resumes(), true)
					given.SetSessionTicketKeys([][32]byte{{3}})
					s.equal("once it is withdrawn", resumes(), false)
					s.equal("with the new key", resumes(), true)
				}
			})
		})
	}
}
