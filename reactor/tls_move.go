package reactor

import (
	"crypto/tls"

	"github.com/rota/rota/internal/driver"
	"github.com/rota/rota/reactor/internal/tlsstream"
)

// LetTLSMove changes cfg, which must not be in use yet, so that the TLS 1.3 connections that are accepted with it can be exported.
func (*internals) LetTLSMove(cfg *tls.Config) { tlsstream.TakeOverRecords(cfg) }

// CanExport reports whether c, once detached, could go to another process: it has no TLS, or Rota's own record layer.
func (*internals) CanExport(c *Conn) bool {
	encrypted, isTLS := c.socket().(*tlsstream.Stream)
	return !isTLS || encrypted.CanExport()
}

// ExportTLS returns the socket beneath a detached one, even if it fails, and the state of its TLS, which is nil if it has none. The state
// holds keys, of which no other copy is left. It must never be logged, nor imported again once an importer may have written.
func (*internals) ExportTLS(detached driver.Socket) (_ driver.Socket, state []byte, _ error) {
	if encrypted, isTLS := detached.(*tlsstream.Socket); isTLS {
		return encrypted.Export()
	}
	return detached, nil, nil
}

// ImportTLS is the reverse of ExportTLS, and overwrites state. It closes plain if it fails.
func (*internals) ImportTLS(plain driver.Socket, state []byte) (driver.Socket, error) {
	if len(state) == 0 {
		return plain, nil
	}
	encrypted, err := tlsstream.Import(plain, state)
	if err != nil {
		plain.Close()
		return nil, err
	}
	return encrypted, nil
}
