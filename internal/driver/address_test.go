package driver

import (
	"strconv"
	"strings"
	"testing"
)

func TestAddressesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Address{
		"8080":                {Network: "tcp", Name: ":8080"},
		" 8080\n":             {Network: "tcp", Name: ":8080"},
		":0":                  {Network: "tcp", Name: ":0"},
		"localhost : 80":      {Network: "tcp", Name: "localhost:80"},
		"[::1]:65535":         {Network: "tcp", Name: "[::1]:65535"},
		"unix:/run/App.sock":  {Network: "unix", Name: "/run/App.sock"},
		"UNIX: a b":           {Network: "unix", Name: "a b"},
		"SystemD: Web.socket": {Network: "systemd", Name: "Web.socket"},
		"tcp://:9000":         {Network: "tcp", Name: ":9000"},
		"TCP6://[::1]:80":     {Network: "tcp", Name: "[::1]:80", Family: "6"},
		"unix:///run/a":       {Network: "unix", Name: "/run/a"},
	} {
		if got, err := ParseAddress(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadAddressIsQuotedWithItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "0 to 65535",
		"65536":            "0 to 65535",
		":-1":              "0 to 65535",
		"localhost:http":   "0 to 65535",
		"localhost":        "write host:port",
		"::1:80":           "write host:port",
		"http://localhost": "write host:port",
		"udp://:9000":      "it is for datagrams",
		"systemd:":         "FileDescriptorName is missing",
		"unix: ":           "path is missing",
	} {
		_, err := ParseAddress(text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), strconv.Quote(text)) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
