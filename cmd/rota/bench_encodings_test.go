package main

import (
	"crypto/tls"
	"encoding/binary"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/testing/certs"
)

// windowsEncodings save a text as Notepad and PowerShell can.
var windowsEncodings = map[string]func(string) string{
	"UTF-8 with a mark": func(text string) string { return "\ufeff" + text },
	"UTF-16": func(text string) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
			out = binary.LittleEndian.AppendUint16(out, unit)
		}
		return string(out)
	},
}

func TestBenchReadsCertificatesAsWindowsSavesThem(t *testing.T) {
	t.Chdir(t.TempDir())
	identity := certs.New(t, "both.test")
	site := httptest.NewUnstartedServer(http.HandlerFunc(answerOK))
	site.TLS = identity.Server()
	site.TLS.ClientAuth, site.TLS.ClientCAs = tls.RequireAndVerifyClientCert, identity.Pool
	site.StartTLS()
	defer site.Close()
	for name, encode := range windowsEncodings {
		identity.Write(t, "cert.pem", "key.pem")
		for _, path := range []string{"cert.pem", "key.pem"} {
			writeFile(t, path, encode(readFile(t, path)))
		}
		result := measure(t, "--cacert", "cert.pem", "--server-name", "both.test", "--cert", "cert.pem", "--key", "key.pem", "-n", "4", site.URL)
		if result.Counts != (bench.Counts{Successes: 4}) {
			t.Errorf("%s: got %+v", name, result.Counts)
		}
	}
}

func TestBenchComparesResultsAsWindowsSavesThem(t *testing.T) {
	t.Chdir(t.TempDir())
	startBench(t, "-n", "4", "--save", "old.json", serve(t, answerOK)).wantExit(0)
	for _, encode := range windowsEncodings {
		writeFile(t, "new.json", encode(readFile(t, "old.json")))
		p := start(t, "bench", "compare", "old.json", "new.json", "--max-regression", "0%")
		p.wantExit(0)
		wantPhrases(t, p.Output(), "+0.0%")
	}
}
