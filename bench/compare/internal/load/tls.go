//go:build linux

package load

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
)

// tlsTransport lets a TLS connection shake hands on a blocking connection and
// then move to a socket. crypto/tls keeps a partial record across a read that
// fails with a temporary error, which EAGAIN is.
type tlsTransport struct {
	net.Conn
	wire io.ReadWriter
}

func (t *tlsTransport) Read(p []byte) (int, error)  { return t.wire.Read(p) }
func (t *tlsTransport) Write(p []byte) (int, error) { return t.wire.Write(p) }

func (c *Conn) startTLS(ctx context.Context, config *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	secure := tls.Client(&tlsTransport{c.tcp, c.tcp}, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	c.wire = secure
	return nil
}
