package tlsstream

// This file turns a detached TLS socket into bytes for another process, and back. They hold its keys.

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/internal/wire/tlsrecord"
)

const exportVersion = 1

var (
	errNotExportable = errors.New("tls: the connection's records are not Rota's own")
	// errExport never quotes its input.
	errExport = errors.New("tls: the state of a moved connection is malformed, or from a later release")
)

// blankState has a key exporter that returns an error, where that of a zero value would panic. The real one cannot travel.
var blankState = tls.Server(nil, &tls.Config{Renegotiation: tls.RenegotiateOnceAsClient}).ConnectionState()

// exported is read by other releases, so fields may be added, and none may change.
type exported struct {
	Version          int
	Records          *tlsrecord.State
	Unopened, Unsent []byte `json:",omitempty"`

	Curve                      tls.CurveID
	Protocol, ServerName       string     `json:",omitempty"`
	Resumed, HelloRetried, ECH bool       `json:",omitempty"`
	PeerCertificates           [][]byte   `json:",omitempty"`
	VerifiedChains             [][][]byte `json:",omitempty"`
}

// CanExport reports whether [Socket.Export] can follow Detach.
func (s *Stream) CanExport() bool { return s.records != nil && s.records.CanExport() }

// Export destroys the keys of s, and returns the socket beneath it, even if it fails.
func (s *Socket) Export() (driver.Socket, []byte, error) {
	if s.records == nil {
		return s.Socket, nil, errNotExportable
	}
	records, err := s.records.Export()
	if err != nil {
		return s.Socket, nil, err
	}
	defer records.Erase()
	e := exported{
		Version: exportVersion, Records: records, Unopened: s.unopened, Unsent: s.unsent, Curve: s.state.CurveID, Protocol: s.state.NegotiatedProtocol,
		ServerName: s.state.ServerName, Resumed: s.state.DidResume, HelloRetried: s.state.HelloRetryRequest, ECH: s.state.ECHAccepted,
		PeerCertificates: encodeChain(s.state.PeerCertificates),
	}
	for _, chain := range s.state.VerifiedChains {
		e.VerifiedChains = append(e.VerifiedChains, encodeChain(chain))
	}
	state, err := json.Marshal(e)
	return s.Socket, state, err
}

// Import is the reverse of [Socket.Export]. It overwrites state. If it fails, the caller closes inner.
func Import(inner driver.Socket, state []byte) (_ *Socket, err error) {
	defer clear(state)
	var e exported
	if json.Unmarshal(state, &e) != nil || e.Version != exportVersion || e.Records == nil {
		return nil, errExport
	}
	s := &Socket{Socket: inner, unopened: e.Unopened, unsent: e.Unsent, state: e.connectionState()}
	if s.records, err = tlsrecord.Import(e.Records); err != nil {
		return nil, err
	}
	if s.state.PeerCertificates, err = decodeChain(e.PeerCertificates); err != nil {
		return nil, err
	}
	for _, encoded := range e.VerifiedChains {
		chain, err := decodeChain(encoded)
		if err != nil {
			return nil, err
		}
		s.state.VerifiedChains = append(s.state.VerifiedChains, chain)
	}
	return s, nil
}

func (e *exported) connectionState() *tls.ConnectionState {
	state := blankState
	state.Version, state.HandshakeComplete, state.CipherSuite, state.CurveID = tls.VersionTLS13, true, e.Records.Suite, e.Curve
	state.NegotiatedProtocol, state.ServerName, state.TLSUnique = e.Protocol, e.ServerName, nil
	state.DidResume, state.HelloRetryRequest, state.ECHAccepted = e.Resumed, e.HelloRetried, e.ECH
	return &state
}

func encodeChain(chain []*x509.Certificate) (encoded [][]byte) {
	for _, certificate := range chain {
		encoded = append(encoded, certificate.Raw)
	}
	return encoded
}

func decodeChain(encoded [][]byte) (chain []*x509.Certificate, _ error) {
	for _, der := range encoded {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("tls: a certificate of a moved connection: %w", err)
		}
		chain = append(chain, certificate)
	}
	return chain, nil
}
