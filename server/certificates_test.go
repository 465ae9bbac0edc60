package server_test

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

func saveCertificate(t testing.TB, dir, name string) server.KeyPair {
	pair := server.KeyPair{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	certs.New(t, name).Write(t, pair.CertFile, pair.KeyFile)
	return pair
}

// serveFiles returns a function that tells which certificate a client gets when it asks for a name.
func serveFiles(r *rig.Rig, pairs ...server.KeyPair) (presented func(asked string) string) {
	files, err := server.TLSFromFiles(r.Logger, pairs...)
	r.Must(err)
	s := tlsStart(r, server.Config{}, func(_ *tlsSite, cfg *tls.Config) { cfg.Certificates, cfg.GetCertificate = nil, files.GetCertificate })
	return func(asked string) string {
		conn := s.shake(s.ln.Addr(), &tls.Config{ServerName: asked, InsecureSkipVerify: true})
		return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
}

func TestCertificateIsChosenByTheNameAskedFor(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		presented := serveFiles(r, saveCertificate(r, r.TempDir(), "a.test"), saveCertificate(r, r.TempDir(), "b.test"))
		for asked, want := range map[string]string{"a.test": "a.test", "B.test": "b.test", "other.test": "a.test", "": "a.test"} {
			if got := presented(asked); got != want {
				r.Errorf("asking for %q gave %q", asked, got)
			}
		}
	})
}

func TestCertificateFilesMayBeginWithAByteOrderMark(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		pair := saveCertificate(r, r.TempDir(), "marked.test")
		for _, path := range []string{pair.CertFile, pair.KeyFile} {
			text, err := os.ReadFile(path)
			r.Must(errors.Join(err, os.WriteFile(path, append([]byte("\ufeff"), text...), 0o600)))
		}
		if got := serveFiles(r, pair)(""); got != "marked.test" {
			r.Errorf("got the certificate %q", got)
		}
	})
}

func TestRenewedCertificateIsServedAndABadOneIsReportedOnce(t *testing.T) {
	tcpVirtual(t, func(r *rig.Rig) {
		dir := r.TempDir()
		pair := saveCertificate(r, dir, "first")
		presented := serveFiles(r, pair)
		expect := func(want string) {
			r.Helper()
			time.Sleep(time.Second)
			if got := presented(""); got != want {
				r.Fatalf("got the certificate %q, want %q", got, want)
			}
		}
		expect("first")
		saveCertificate(r, dir, "second")
		expect("second")

		r.Must(os.Rename(saveCertificate(r, r.TempDir(), "half renewed").CertFile, pair.CertFile))
		expect("second")
		expect("second")
		r.Must(os.Remove(pair.KeyFile))
		expect("second")
		saveCertificate(r, dir, "third")
		expect("third")
		for text, want := range map[string]int{"keeping the old": 2, "does not match": 1, "key.pem: ": 1, "reloaded": 2} {
			if got := strings.Count(r.Logged(), text); got != want {
				r.Errorf("%q was logged %d times, want %d", text, got, want)
			}
		}
	})
}

func TestUnusableCertificateFilesAreNamed(t *testing.T) {
	good := saveCertificate(t, t.TempDir(), "test")
	leaf, err := os.ReadFile(good.CertFile)
	cut := filepath.Join(t.TempDir(), "cut.pem")
	if err := errors.Join(err, os.WriteFile(cut, append(leaf, leaf[:len(leaf)/2]...), 0o600)); err != nil {
		t.Fatal(err)
	}
	for want, pairs := range map[string][]server.KeyPair{
		"needs a certificate": nil,
		"absent.pem":          {good, {CertFile: good.CertFile, KeyFile: "absent.pem"}},
		"only 1 of its 2":     {{CertFile: cut, KeyFile: good.KeyFile}},
		"switched":            {{CertFile: good.KeyFile, KeyFile: good.CertFile}},
	} {
		if _, err := server.TLSFromFiles(nil, pairs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
