package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/base/logqueue"
	"github.com/rota/rota/internal/base/textfile"
)

// rereadAfter is how long a certificate is served before its files are looked at again.
const rereadAfter = time.Second

// logWait is how long a handshake, which is off the loop, waits for its line. No server's stop knows of that queue.
const logWait = 100 * time.Millisecond

// KeyPair names the PEM files of a certificate chain and its key. One file may hold both.
type KeyPair struct{ CertFile, KeyFile string }

// TLSFromFiles returns a config that serves the first of pairs to suit the name that a
// client asks for, or else the first. Set its other fields as you need.
//
// It follows changes to the files, at the first handshake after a second has passed. If they
// are unusable, the old certificate stays, and log says why. A nil log is [slog.Default].
func TLSFromFiles(log *slog.Logger, pairs ...KeyPair) (*tls.Config, error) {
	if len(pairs) == 0 {
		return nil, errors.New("TLSFromFiles needs a certificate and its key")
	}
	log, _ = logqueue.Wrap(log)
	watched := make([]*watchedPair, len(pairs))
	for i, pair := range pairs {
		cert, err := pair.load()
		if err != nil {
			return nil, err
		}
		watched[i] = &watchedPair{KeyPair: pair, log: log, readAt: time.Now()}
		watched[i].cert.Store(cert)
	}
	return &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		for _, pair := range watched {
			if cert := pair.current(); len(watched) == 1 || hello.SupportsCertificate(cert) == nil {
				return cert, nil
			}
		}
		return watched[0].current(), nil
	}}, nil
}

func (p KeyPair) load() (*tls.Certificate, error) {
	chain, chainErr := textfile.Read(p.CertFile)
	key, keyErr := textfile.Read(p.KeyFile)
	cert, pairErr := tls.X509KeyPair(chain, key)
	if err := cmp.Or(chainErr, keyErr, checkWhole(chain), pairErr); err != nil {
		return nil, fmt.Errorf("load the certificate %q with the key %q: %w", p.CertFile, p.KeyFile, err)
	}
	return &cert, nil
}

// checkWhole finds a damaged block, which crypto/tls would skip, and so serve half a chain.
func checkWhole(chain []byte) error {
	begun, whole := bytes.Count(chain, []byte("-----BEGIN")), 0
	for block, rest := pem.Decode(chain); block != nil; block, rest = pem.Decode(rest) {
		whole++
	}
	if whole < begun {
		return fmt.Errorf("only %d of its %d PEM blocks can be read: it is cut short, or has a byte order mark after its start, or odd line endings", whole, begun)
	}
	return nil
}

type watchedPair struct {
	KeyPair
	log  *slog.Logger
	cert atomic.Pointer[tls.Certificate]

	reading sync.Mutex // other handshakes do not wait for it
	readAt  time.Time
	problem string // the last that was logged
}

func (p *watchedPair) current() *tls.Certificate {
	if p.reading.TryLock() {
		defer p.reading.Unlock()
		if time.Since(p.readAt) >= rereadAfter {
			p.reread()
		}
	}
	return p.cert.Load()
}

func (p *watchedPair) reread() {
	cert, err := p.load()
	p.readAt = time.Now()
	if err != nil {
		if p.problem != err.Error() {
			p.problem = err.Error()
			p.log.Error("keeping the old certificate", "error", err)
			logqueue.FlushWithin(logWait, p.log)
		}
		return
	}
	p.problem = ""
	if !slices.EqualFunc(cert.Certificate, p.cert.Swap(cert).Certificate, slices.Equal) {
		p.log.Info("reloaded a certificate", "file", p.CertFile)
		logqueue.FlushWithin(logWait, p.log)
	}
}
