package main

import (
	"context"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/rig"
)

func TestH2specPassesInStrictMode(t *testing.T) {
	t.Parallel()
	h2spec := rig.Program(t, "h2spec")
	p, _, _ := startSecureDemo(t)
	for _, c := range []struct {
		protocol  string
		flags     []string
		overruled []string
	}{
		{"https", []string{"--tls", "--insecure"}, nil},
		// The port is HTTP/1.1's too, which answers 400 and closes. RFC 9113, section 3.4, lets the GOAWAY be left out.
		{"http", nil, []string{"Sends invalid connection preface"}},
	} {
		t.Run(c.protocol, func(t *testing.T) {
			t.Parallel()
			host, port, err := net.SplitHostPort(p.address(c.protocol))
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			args := append(c.flags, "--strict", "--timeout", "10", "--host", host, "--port", port, "--path", "/bytes?n=100")
			report, _ := exec.CommandContext(ctx, h2spec, args...).CombinedOutput() // it exits with 1 for an overruled case too
			_, failures, _ := strings.Cut(string(report), "Failures:")
			var failed []string
			for _, match := range regexp.MustCompile(`× \d+: (.*)`).FindAllStringSubmatch(failures, -1) {
				failed = append(failed, match[1])
			}
			if !slices.Equal(failed, c.overruled) || !regexp.MustCompile(`14\d tests, \d+ passed, 0 skipped`).Match(report) {
				t.Errorf("these failed: %q\n%s", failed, report[max(len(report)-4000, 0):])
			}
		})
	}
}
