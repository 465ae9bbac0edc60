package bench

import (
	"strings"
	"testing"
)

func TestATargetsAddress(t *testing.T) {
	for text, want := range map[string]string{
		"shop.test": "shop.test:80", "HTTPS://Shop.Test/x": "shop.test:443", "ws://shop.test": "shop.test:80", "wss://shop.test": "shop.test:443",
		"[::1]:81": "[::1]:81", "http://[::1]/": "[::1]:80", "tcp://7": "localhost:7", "TLS://:7/": "localhost:7", "10.0.0.1": "10.0.0.1:80",
	} {
		if got, err := parseTarget(text); err != nil || got.address() != want {
			t.Errorf("%q: got %v and %v, want %s", text, got.url, err, want)
		}
	}
}

func TestBadTargets(t *testing.T) {
	for text, want := range map[string]string{
		"": "no host", "/path": "no host", "http://": "no host", "0": "from 1 to 65535", "70000": "from 1 to 65535",
		"tcp://shop.test": "port is missing", "http:/shop.test": "port is missing", "shop.test:http": "invalid port",
		"unix:/run/app.sock": "Unix socket", "shop test": "invalid character", "8080/%zz": "invalid URL escape", "8080/\x1b[2J": "control character",
	} {
		if _, err := parseTarget(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
