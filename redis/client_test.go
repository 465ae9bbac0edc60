//go:build unix

package redis

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/rig"
)

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"redis://db.test:7000":              "tcp db.test:7000 0  false",
		" REDIS://db.test:7000/3\n":         "tcp db.test:7000 3  false",
		"valkeys://ann:p%2F@ss@[::1]:7000":  "tcp [::1]:7000 0 annp/@ss true",
		"unix:///run/redis@a.sock?db=2":     "unix /run/redis@a.sock 2  false",
		"unix://:secret@/run/redis.sock":    "unix /run/redis.sock 0 secret false",
		"":                                  "must have the form",
		"redis://":                          "must have the form",
		"db.test:7000":                      "must have the form",
		"http://:secret@db.test":            "must have the form",
		"redis://:secret/x@db.test":         "percent-encoded",
		"redis://ann:1#secret@db.test":      "percent-encoded",
		"redis://:secret%@db.test":          "percent-encoded",
		"redis://ann:secret":                "malformed",
		"redis://:secret@db.test/first":     "invalid database number",
		"redis://db.test/0?password=secret": "unexpected option: password",
	} {
		options, err := parseURL(text)
		if err != nil {
			if got := err.Error(); !strings.Contains(got, want) || strings.Contains(got, "secret") {
				t.Errorf("%q: %v", text, err)
			}
		} else if got := fmt.Sprintf("%s %s %d %s %t", options.Network, options.Addr, options.DB, options.Username+options.Password, options.TLSConfig != nil); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func FuzzURLKeepsThePasswordToItself(f *testing.F) {
	f.Add("ann:", "", "db.test:7000/1")
	f.Add(":1/", "?#%", "[::1")
	f.Fuzz(func(t *testing.T, before, after, host string) {
		const secret = "hunter2"
		options, err := parseURL("redis://" + before + secret + after + "@" + host)
		shown := fmt.Sprint(err)
		if err == nil {
			shown = options.Addr
		}
		if strings.Contains(shown, secret) && !strings.Contains(host, "2") {
			t.Error(shown)
		}
	})
}

func TestPasswordIsUsedAndNeverShown(t *testing.T) {
	password := strings.Repeat("hunter2", 30)
	for name, c := range map[string]struct {
		options []string
		want    string
	}{
		"right":  {[]string{"--requirepass", password}, "<nil>"},
		"wrong":  {[]string{"--requirepass", "other"}, "WRONGPASS"},
		"quoted": {[]string{"--rename-command", "AUTH", "", "--rename-command", "HELLO", ""}, "unknown command"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.options...)
			client := s.connect(Config{URL: "unix://:" + password + "@" + s.Socket})
			s.allowed(1, "ann", s.limiter(client, fourADay))
			if name != "right" {
				s.AwaitLog(c.want)
			}
			shown := fmt.Sprintf("%v %+v %s", client.Ping(t.Context()), client.cfg, s.Logged())
			if !strings.Contains(shown, c.want) || strings.Contains(shown, "hunter2") {
				t.Error(shown)
			}
		})
	}
}

type lineWriter chan string

func (w lineWriter) Write(p []byte) (int, error) {
	select {
	case w <- string(p):
	default:
	}
	return len(p), nil
}

func TestClientStartsWithoutTheServerAndTakesTheLibrarysLog(t *testing.T) {
	s := newSite(t)
	s.Kill()
	lines := make(lineWriter, 1)
	c := must(New(Config{URL: s.URL, Logger: slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelDebug}))}))
	defer c.Close()
	if err := c.Ping(t.Context()); err == nil || !strings.Contains(err.Error(), s.Socket) {
		t.Errorf("Ping: %v", err)
	}
	if line := rig.Receive(t, lines); !strings.Contains(line, "DEBUG") || !strings.Contains(line, "failed to dial") {
		t.Error(line)
	}
	s.Restart()
	s.Eventually("an answer", func() bool { return c.Ping(t.Context()) == nil })
}

// behindTLS returns the URL of a relay to s. hungUp gets a value whenever that has closed a client's connection.
func (s *site) behindTLS(cert certs.Cert) (url string, hungUp chan struct{}) {
	front, hungUp := must(tls.Listen("tcp", "127.0.0.1:0", cert.Server())), make(chan struct{}, 64)
	s.Cleanup(func() { front.Close() })
	go func() {
		for outer, err := front.Accept(); err == nil; outer, err = front.Accept() {
			inner := must(net.Dial("unix", s.Socket))
			go func() { _, _ = io.Copy(outer, inner); outer.Close(); hungUp <- struct{}{} }()
			go func() { _, _ = io.Copy(inner, outer); inner.Close() }()
		}
	}()
	return "rediss://" + front.Addr().String(), hungUp
}

func TestIdleTLSConnectionThatTheServerClosedCostsNoMessage(t *testing.T) {
	s, cert := newSite(t, "--timeout", "1"), certs.New(t, "redis.test")
	url, hungUp := s.behindTLS(cert)
	b := s.connect(Config{URL: url, TLS: &tls.Config{RootCAs: cert.Pool}}).Topics()
	before := s.add(b, roomy, "t", "before")
	rig.Receive(t, hungUp)
	if after := s.add(b, roomy, "t", "after"); after.Number != before.Number+1 {
		t.Errorf("%v was followed by %v", before, after)
	}
}

func TestTLSVerifiesTheServer(t *testing.T) {
	s, cert := newSite(t), certs.New(t, "redis.test")
	url, _ := s.behindTLS(cert)
	if err := s.connect(Config{URL: url}).Ping(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with an unknown authority: %v", err)
	}
	b := s.connect(Config{URL: url, TLS: &tls.Config{RootCAs: cert.Pool}}).Topics()
	w := s.watch(b, "t")
	if at := s.add(b, roomy, "t", "private"); rig.Receive(t, w.messages).Position != at {
		t.Error("another message came")
	}
}

func TestPermissionsThatTheManualListsAreEnough(t *testing.T) {
	rules := regexp.MustCompile("`(~rota:.*?)`").FindSubmatch(must(os.ReadFile("../docs/redis.md")))[1]
	s := newSite(t, append([]string{"--user", "ann", "on", ">secret"}, strings.Fields(string(rules))...)...)
	url := "unix://ann:secret@" + s.Socket + "?db=1"
	c, other := s.connect(Config{URL: url}), s.connect(Config{URL: url})
	if n := s.allowed(10, "key", s.limiter(c, fourADay), s.limiter(other, fourADay)); n != 4 {
		t.Errorf("%d calls were allowed", n)
	}
	w := s.watch(c.Topics(), "t")
	if at := s.add(other.Topics(), roomy, "t", "text"); rig.Receive(t, w.messages).Position != at || must(c.Topics().Watchers(t.Context(), "t")) != 1 {
		t.Error("the watch is wrong")
	}
}
