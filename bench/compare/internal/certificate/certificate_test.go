package certificate

import (
	"crypto/tls"
	"testing"
)

func TestClientRefusesASecondCipherSuite(t *testing.T) {
	c, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const first, other = tls.TLS_AES_128_GCM_SHA256, tls.TLS_CHACHA20_POLY1305_SHA256
	for i, suite := range []uint16{first, other, first} {
		if err := c.Client.VerifyConnection(tls.ConnectionState{CipherSuite: suite}); (err == nil) != (suite == first) {
			t.Errorf("handshake %d: got %v", i+1, err)
		}
	}
}
