package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

// secureFlags make the demo serve HTTPS too, and HTTP/2 without TLS.
func secureFlags(t *testing.T) (flags []string, certFile string) {
	t.Helper()
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	certs.New(t, "localhost").Write(t, certFile, keyFile)
	return []string{"--h2c", "--https", anyPort, "--cert", certFile, "--key", keyFile}, certFile
}

func startSecureDemo(t *testing.T) (p *process, url, certFile string) {
	t.Helper()
	flags, certFile := secureFlags(t)
	p = startDemo(t, flags...)
	return p, "https://" + p.address("https"), certFile
}

func TestCurlSpeaksEachVersionOfHTTPToBothKindsOfHandler(t *testing.T) {
	curl := rig.Program(t, "curl")
	p, secure, certFile := startSecureDemo(t)
	upload := strings.Repeat("0123456789", 200_000)
	for _, c := range []struct{ flag, site, version string }{
		{"--http1.1", secure, "1.1"},
		{"--http2", secure, "2"},
		{"--http2-prior-knowledge", p.url(""), "2"},
		{"--http2", p.url(""), "1.1"}, // an offer to upgrade is declined
	} {
		for _, path := range []string{"/echo", "/std/echo"} {
			got := output(t, upload, curl, "--disable", "--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert", certFile,
				"--write-out", "%{http_version}", "--data-binary", "@-", c.flag, c.site+path)
			if got != upload+c.version {
				t.Errorf("%s %s: got %d bytes, ending %q", c.flag, c.site+path, len(got), got[max(len(got)-20, 0):])
			}
		}
	}
}

func TestHTTP2IsNotOfferedOnceGoHasItSwitchedOff(t *testing.T) {
	curl := rig.Program(t, "curl")
	t.Setenv("GODEBUG", "http2server=0")
	_, secure, certFile := startSecureDemo(t)
	got := output(t, "", curl, "--disable", "--silent", "--noproxy", "*", "--cacert", certFile, "--write-out", " %{http_version}", "--http2", secure+"/plaintext")
	if got != "Hello, World! 1.1" {
		t.Errorf("got %q", got)
	}
}

func TestH2loadSeesNoErrors(t *testing.T) {
	h2load := rig.Program(t, "h2load")
	p, secure, _ := startSecureDemo(t)
	for _, site := range []string{secure, p.url("")} {
		report := output(t, "", h2load, "--requests=600", "--clients=4", "--max-concurrent-streams=16",
			site+"/plaintext", site+"/std/plaintext", site+"/bytes?n=100000")
		if !strings.Contains(report, "Application protocol: h2") || !strings.Contains(report, "600 succeeded, 0 failed, 0 errored") {
			t.Error(report)
		}
	}
}
