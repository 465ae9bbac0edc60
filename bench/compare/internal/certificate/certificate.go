// Package certificate makes the throwaway certificate that every server in a
// run presents.
package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

const (
	host     = "localhost"
	lifetime = 30 * 24 * time.Hour // Longer than any run.
)

// Certificate is the PEM files for the servers, and the config for their client.
type Certificate struct {
	CertFile, KeyFile string
	// Client trusts only this certificate, and asks for HTTP/1.1 over TLS 1.3.
	Client *tls.Config
}

// New writes a self-signed P-256 certificate and its key into dir.
func New(dir string) (Certificate, error) {
	certPEM, keyPEM, err := generate()
	if err != nil {
		return Certificate{}, fmt.Errorf("make a certificate: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	c := Certificate{
		CertFile: filepath.Join(dir, "cert.pem"),
		KeyFile:  filepath.Join(dir, "key.pem"),
		Client: &tls.Config{
			RootCAs:          roots,
			ServerName:       host,
			MinVersion:       tls.VersionTLS13,
			NextProtos:       []string{"http/1.1"},
			VerifyConnection: sameCipherSuite(),
		},
	}
	return c, errors.Join(os.WriteFile(c.CertFile, certPEM, 0o600), os.WriteFile(c.KeyFile, keyPEM, 0o600))
}

func generate() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{DNSNames: []string{host}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), nil
}

// sameCipherSuite holds every handshake to the first one's choice, as crypto/tls
// has no setting for the suites of TLS 1.3.
func sameCipherSuite() func(tls.ConnectionState) error {
	var first atomic.Uint32
	return func(state tls.ConnectionState) error {
		first.CompareAndSwap(0, uint32(state.CipherSuite))
		if want := uint16(first.Load()); state.CipherSuite != want {
			return fmt.Errorf("the server chose %s, and an earlier one %s", tls.CipherSuiteName(state.CipherSuite), tls.CipherSuiteName(want))
		}
		return nil
	}
}
