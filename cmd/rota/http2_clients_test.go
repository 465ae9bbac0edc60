package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/browser"
	"github.com/rota/rota/internal/testing/rig"
)

func curlHTTP2(certFile string, args ...string) []string {
	return slices.Concat([]string{"--disable", "--silent", "--show-error", "--noproxy", "*", "--cacert", certFile, "--http2-prior-knowledge"}, args)
}

func TestCurlTransfersOnHTTP2(t *testing.T) {
	t.Parallel()
	curl := rig.Program(t, "curl")
	p, secure, certFile := startSecureDemo(t)
	upload := strings.Repeat("0123456789", 900_000) // above MaxBodyBytes
	file := filepath.Join(t.TempDir(), "upload")
	must(t, os.WriteFile(file, []byte(upload), 0o600))
	digest, status := fmt.Sprintf("%x", sha256.Sum256([]byte(upload))), "--output "+os.DevNull+" --write-out %{http_code}"
	for _, c := range []struct{ path, flags, want string }{
		{"/bytes?n=9000000", status + ",%{size_download}", "200,9000000"},
		{"/bytes?n=9000000", "--head " + status, "200"},
		{"/sha256", "--request POST --upload-file -", digest},
		{"/sha256", "--header Expect:100-continue --data-binary @-", digest},
		// These are refused before the upload ends.
		{"/nowhere", "--data-binary @- " + status, "404"},
		{"/echo", "--upload-file " + file + " " + status, "413"},
		{"/echo", "--upload-file - " + status, "413"},
		{"/echo", "--header Expect:100-continue --data-binary @- " + status, "413"},
	} {
		for _, url := range []string{secure + c.path, p.url("/std" + c.path)} {
			got := output(t, upload, curl, curlHTTP2(certFile, append(strings.Fields(c.flags), url)...)...)
			if strings.TrimSpace(got) != c.want {
				t.Errorf("%s %s: got %.80q, want %q", c.flags, url, got, c.want)
			}
		}
	}
}

func TestH2loadTransfersThroughSmallWindows(t *testing.T) {
	t.Parallel()
	h2load := rig.Program(t, "h2load")
	p, secure, _ := startSecureDemo(t)
	file := filepath.Join(t.TempDir(), "upload")
	must(t, os.WriteFile(file, make([]byte, 300_000), 0o600))
	for _, site := range []string{secure, p.url("")} {
		report := output(t, "", h2load, "--requests=40", "--clients=2", "--max-concurrent-streams=10", "--data="+file,
			"--window-bits=12", "--connection-window-bits=16", "--header-table-size=0", site+"/echo", site+"/std/echo")
		if !strings.Contains(report, "40 succeeded, 0 failed, 0 errored") || !strings.Contains(report, "(12000000) data") {
			t.Error(report)
		}
	}
}

// startNode plays a scenario of testdata/http2.mjs.
func startNode(t *testing.T, scenario, url, certFile string) *rig.Process {
	t.Helper()
	cmd := exec.Command(rig.Program(t, "node"), filepath.Join("testdata", "http2.mjs"), scenario, url)
	cmd.Env = []string{"NODE_EXTRA_CA_CERTS=" + certFile}
	return rig.Start(t, cmd)
}

func TestNodeTransfersOnOneHTTP2Connection(t *testing.T) {
	t.Parallel()
	p, secure, certFile := startSecureDemo(t)
	for _, site := range []string{secure, p.url("")} {
		if startNode(t, "transfers", site, certFile).ExitCode() != 0 {
			t.Error("it failed at", site)
		}
	}
}

// openInChromium returns the demo's page, once that has come by HTTP/2.
func openInChromium(t *testing.T, secure string) *browser.Window {
	t.Helper()
	page := browser.Start(t, "--ignore-certificate-errors").Open(t, secure+"/plaintext")
	page.Await(`performance.getEntriesByType("navigation")[0]?.nextHopProtocol + location.pathname`, "h2/plaintext")
	return page
}

func TestChromiumTransfersOnHTTP2(t *testing.T) {
	t.Parallel()
	_, secure, _ := startSecureDemo(t)
	page := openInChromium(t, secure)
	// Bodies are blobs, which DevTools does not copy into its events.
	const post = `fetch(kind + %q, {method: "POST", body: %s, duplex: "half"})`
	for _, c := range []struct{ script, want string }{
		{`fetch(kind + "/bytes?n=9000000").then(r => r.arrayBuffer()).then(b => b.byteLength)`, "9000000"},
		{fmt.Sprintf(post, "/echo", `new Blob(["0123456789".repeat(1e5)])`) + `.then(r => r.text()).then(text => text == "0123456789".repeat(1e5))`, "true"},
		{fmt.Sprintf(post, "/size", `new Blob([new Uint8Array(3e6)]).stream()`) + `.then(r => r.text()).then(Number)`, "3000000"},
		{fmt.Sprintf(post, "/nowhere", `new Blob([new Uint8Array(9e6)])`) + `.then(r => r.text().then(() => r.status))`, "404"},
		{fmt.Sprintf(post, "/echo", `new Blob([new Uint8Array(9e6)])`) + `.then(r => r.text().then(() => r.status))`, "413"},
		// HTTP/1.1 would allow six.
		{`Promise.all(Array.from({length: 150}, (_, i) => new Promise((resolve, reject) => {
			const events = new EventSource(kind + "/events?" + i);
			events.onmessage = () => resolve(events);
			events.onerror = reject;
		}))).then(all => all.map(events => events.close()).length)`, "150"},
	} {
		for _, kind := range []string{"", "/std"} {
			if got := page.Evaluate(fmt.Sprintf(`(kind => %s)(%q).then(String, String)`, c.script, kind)); got != c.want {
				t.Errorf("under %q, %s: got %q, want %q", kind, c.script, got, c.want)
			}
		}
	}
}
