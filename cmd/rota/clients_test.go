package main

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
)

// output runs a client to its end, and returns its standard output.
func output(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	cmd.WaitDelay = 10 * time.Second // a browser's children may hold its pipes
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, stderr.String())
	}
	return string(stdout)
}

func TestCurlReusesItsConnectionAndUploads(t *testing.T) {
	curl, p := rig.Program(t, "curl"), startDemo(t)
	upload := strings.Repeat("0123456789", 200_000) // enough for curl to send Expect
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"two requests":     {[]string{"--write-out", " %{num_connects};", p.url("/plaintext"), p.url("/sleep?ms=1")}, "Hello, World! 1;ok 0;"},
		"HTTP/1.0":         {[]string{"--http1.0", p.url("/json")}, `{"message":"Hello, World!"}`},
		"a sized upload":   {[]string{"--data-binary", "@-", p.url("/echo")}, upload},
		"a chunked upload": {[]string{"--upload-file", "-", p.url("/echo")}, upload},
	} {
		args := append([]string{"--disable", "--silent", "--show-error", "--fail", "--noproxy", "*"}, c.args...)
		if got := output(t, upload, curl, args...); got != c.want {
			t.Errorf("%s: got %d bytes, %.80q", name, len(got), got)
		}
	}
}

func TestWrkSeesNoErrors(t *testing.T) {
	wrk, p := rig.Program(t, "wrk"), startDemo(t)
	report := output(t, "", wrk, "--threads", "1", "--connections", "8", "--duration", "1s", "--timeout", "30s", p.url("/plaintext"))
	if !regexp.MustCompile(`\b[1-9]\d* requests in`).MatchString(report) || strings.Contains(report, "Socket errors") || strings.Contains(report, "Non-2xx") {
		t.Error(report)
	}
}

func TestChromiumShowsTheIndexPage(t *testing.T) {
	chromium, p := rig.Program(t, "chromium"), startDemo(t)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	dom := output(t, "", chromium, append(args, p.url("/"))...)
	// The source has no tbody, so finding one shows that it was parsed as HTML.
	for _, want := range append([]string{"<title>Rota demo</title>", "<tbody>"}, listedRoutes...) {
		if !strings.Contains(dom, want) {
			t.Fatalf("%q is not in:\n%s", want, dom)
		}
	}
}

func TestCurlAndGoDecodeCompressedText(t *testing.T) {
	curl, p := rig.Program(t, "curl"), startDemo(t)
	codings := []string{"gzip"}
	if strings.Contains(output(t, "", curl, "--version"), "zstd") {
		codings = append(codings, "zstd")
	}
	for _, query := range []string{"?n=1000", "?n=1000000"} {
		want := p.get("/bytes" + query).body
		for _, path := range []string{"/text" + query, "/std/text" + query} {
			if got := p.get(path).body; got != want {
				t.Errorf("Go, %s: got %d bytes, %.80q", path, len(got), got)
			}
			for _, coding := range codings {
				got := output(t, "", curl, "--disable", "--silent", "--show-error", "--noproxy", "*", "--compressed", "--include",
					"--header", "Accept-Encoding: "+coding, p.url(path))
				if head, body, _ := strings.Cut(got, "\r\n\r\n"); body != want || !strings.Contains(head, "Content-Encoding: "+coding) {
					t.Errorf("%s, %s: got %d bytes after %q", coding, path, len(body), head)
				}
			}
		}
	}
}
