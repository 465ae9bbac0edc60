package cluster

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/reactor"
)

const (
	proxyV1      = "PROXY TCP4 192.0.2.1 192.0.2.2 257 514\r\n"
	proxyV2Start = "\r\n\r\n\x00\r\nQUIT\n"
	proxyV2Pair  = "\xc0\x00\x02\x01\xc0\x00\x02\x02\x01\x01\x02\x02"
	proxyV2      = proxyV2Start + "\x21\x11\x00\x0c" + proxyV2Pair
	relayedPair  = "192.0.2.1:257>192.0.2.2:514 "
	proxyRefusal = "no valid PROXY header"
)

// greeter sends the connection's addresses, and then echoes.
func greeter(_ *Worker, c *reactor.Conn) reactor.Handler {
	echo := func(c *reactor.Conn, p []byte) { _, _ = c.Write(p) } // the client notices a loss
	echo(c, fmt.Appendf(nil, "%v>%v ", c.RemoteAddr(), c.LocalAddr()))
	return reactor.Funcs{Data: echo}
}

type proxied struct {
	*fixture
	ln *Listener
}

func serveProxied(r *rig.Rig, open func(*Worker, *reactor.Conn) reactor.Handler, trusted ...string) proxied {
	r.Helper()
	f := newFixture(r, Config{Workers: 1})
	ln := f.Listen(anyPort, open)
	for _, list := range trusted {
		ln.SetProxyProtocol(list)
	}
	r.Must(f.begin())
	return proxied{f, ln}
}

// The simulator's clients come from ::1.
const loopback = "127.0.0.1, ::1"

func (p proxied) send(pieces ...string) rig.Client {
	p.r.Helper()
	client := p.r.Dial(p.ln.Addr())
	p.sendMore(client, pieces...)
	return client
}

func (p proxied) sendMore(client rig.Client, pieces ...string) {
	p.r.Helper()
	for _, piece := range pieces {
		_, err := io.WriteString(client, piece)
		p.r.Must(err)
		if p.r.Simulated() {
			time.Sleep(time.Millisecond) // so that it arrives alone
		}
	}
}

// expectRest reads up to the server's FIN.
func (p proxied) expectRest(client rig.Client, want string) {
	p.r.Helper()
	defer client.Close()
	if got, err := io.ReadAll(client); err != nil || string(got) != want {
		p.r.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (p proxied) finish(client rig.Client, want string) {
	p.r.Helper()
	p.r.Must(client.CloseWrite())
	p.expectRest(client, want)
}

func ownPair(client rig.Client) string {
	return fmt.Sprintf("%v>%v ", client.LocalAddr(), client.RemoteAddr())
}

func TestProxyHeaderGivesTheAddressesHoweverItIsCut(t *testing.T) {
	const own = ""
	rig.Each(t, func(r *rig.Rig) {
		p := serveProxied(r, greeter, loopback)
		for header, pair := range map[string]string{
			proxyV1:                              relayedPair,
			proxyV2:                              relayedPair,
			"PROXY TCP6 2001:db8::1 ::2 1 2\r\n": "[2001:db8::1]:1>[::2]:2 ",
			"PROXY UNKNOWN\r\n":                  own,
			"PROXY UNKNOWN " + strings.Repeat("f", 91) + "\r\n": own, // the longest

			proxyV2Start + "\x21\x11\x00\x10" + proxyV2Pair + "\x04\x00\x01\n": relayedPair, // with a TLV
			proxyV2Start + "\x20\x00\x00\x00":                                  own,         // LOCAL
			proxyV2Start + "\x20\x11\x00\x0c" + proxyV2Pair:                    own,         // LOCAL, whose addresses do not count
			proxyV2Start + "\x21\x12\x00\x0c" + proxyV2Pair:                    own,         // UDP
			proxyV2Start + "\x21\x00\x00\x00":                                  own,         // UNSPEC
			proxyV2Start + "\x21\x00\x00\x0c" + proxyV2Pair:                    own,         // UNSPEC, with bytes to skip
			proxyV2Start + "\x21\x01\x00\x00":                                  own,         // a stream of no family
			proxyV2Start + "\x21\x10\x00\x0c" + proxyV2Pair:                    own,         // IPv4 with no transport
			proxyV2Start + "\x21\x31\x00\xd8" + strings.Repeat("\x00", 216):    own,         // Unix
		} {
			const payload = proxyV1 // a second header is only data
			all := header + payload
			for _, pieces := range [][]string{{all}, {header, payload}, {all[:3], all[3:]}, strings.Split(all, "")} {
				client := p.send(pieces...)
				if pair == own {
					p.finish(client, ownPair(client)+payload)
				} else {
					p.finish(client, pair+payload)
				}
			}
		}
		expectEqual(r, []string{r.Logged()}, "")
	})
}

func TestUntrustedPeersHeaderIsOnlyData(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		p := serveProxied(r, greeter, "10.0.0.0/8, unix")
		client := p.send(proxyV1)
		p.finish(client, ownPair(client)+proxyV1)
	})
}

func TestPeerThatIsTrustedTwiceSendsOneHeader(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		p := serveProxied(r, greeter, loopback, "10.0.0.1", "::/0, 0.0.0.0/0")
		p.finish(p.send(proxyV1+"data"), relayedPair+"data")
	})
}

func TestProxyOnAUnixSocket(t *testing.T) {
	rig.Real(t, func(r *rig.Rig) {
		p := proxied{fixture: newFixture(r, Config{Workers: 2})}
		p.ln = p.Listen("unix:"+filepath.Join(r.TempDir(), "s"), greeter)
		p.ln.SetProxyProtocol("Unix")
		r.Must(p.begin())
		p.finish(p.send(proxyV2+"data"), relayedPair+"data")
	})
}

func TestBadProxyHeaderClosesAtOnceAndIsLoggedNowAndThen(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		p, start := serveProxied(r, greeter, loopback), time.Now()
		for _, bad := range []string{
			"\x1b[2J", "GET / HTTP/1.1\r\n\r\n", "PROXY TCP4 192.0.2.1\r\n", "PROXY UNKNOWN\n", "PROXY " + strings.Repeat("x", 101),
			proxyV2Start + "\x21\x11\x10\x01", proxyV2Start + "\x21\x11\x00\x00", proxyV2Start + "\x31\x11\x00\x0c" + proxyV2Pair,
			proxyV2Start + "\x22\x00\x00\x00", proxyV2Start + "\x21\x40\x00\x00", proxyV2Start + "\x21\x03\x00\x00",
		} {
			p.expectRest(p.send(bad), "")
		}
		if r.Simulated() && time.Since(start) > time.Second {
			r.Errorf("it took %v", time.Since(start))
		}
		if log := r.Logged(); strings.Count(log, proxyRefusal) != 1 || !strings.Contains(log, `\\x1b`) {
			r.Errorf("want one line, with the escape as text")
		}
	})
}

func TestProxyThatLeavesIsLoggedOnlyInsideAHeader(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		p := serveProxied(r, greeter, loopback)
		r.Reset(p.send())
		p.finish(p.send(), "")
		expectEqual(r, []string{r.Logged()}, "")
		p.finish(p.send(proxyV2[:20]), "")
		r.AwaitLog(io.ErrUnexpectedEOF.Error())
	})
}

func expectSince(r *rig.Rig, start time.Time, want time.Duration) {
	r.Helper()
	expectEqual(r, []time.Duration{time.Since(start).Round(time.Second)}, want)
}

func TestProxyHeaderHasATimeoutThatEndsWithIt(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		p, start := serveProxied(r, greeter, loopback), time.Now()
		prompt, slow := p.send(proxyV1), p.send("PRO")
		time.Sleep(8 * time.Second)
		p.sendMore(slow, "XY")
		p.expectRest(slow, "")
		expectSince(r, start, 10*time.Second)
		r.AwaitLog(proxyRefusal)
		time.Sleep(20 * time.Second)
		p.sendMore(prompt, "data")
		p.finish(prompt, relayedPair+"data")
	})
}

func TestStopWaitsASecondForAProxyHeaderAndSignalsItsHandlerOnce(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		p := serveProxied(r, func(w *Worker, c *reactor.Conn) reactor.Handler {
			c.SetHandler(drainer{greeter(w, c), func(c *reactor.Conn) { _, _ = c.Write([]byte("draining ")) }})
			return nil
		}, loopback)
		early, late, silent := p.send(proxyV1), p.send(proxyV1[:9]), p.send()
		settle(r)
		p.cancel()
		start := time.Now()
		time.Sleep(100 * time.Millisecond)
		p.sendMore(late, proxyV1[9:]+"data")
		p.finish(early, relayedPair+"draining ")
		p.finish(late, relayedPair+"draining data")
		p.expectRest(silent, "")
		expectSince(r, start, time.Second)
		r.Must(p.wait())
	})
}

func TestHandlerThatPausesGetsWhatCameWithTheHeaderOnceItResumes(t *testing.T) {
	rig.Each(t, func(r *rig.Rig) {
		opened := make(chan *reactor.Conn, 1)
		p := serveProxied(r, func(w *Worker, c *reactor.Conn) reactor.Handler {
			c.Pause()
			opened <- c
			return greeter(w, c)
		}, loopback)
		client := p.send(proxyV1 + "first ")
		c := rig.Receive(r, opened)
		p.sendMore(client, "second")
		r.Must(c.Loop().Post(func() {
			c.Resume()
			_, _ = c.Write([]byte("resumed "))
		}))
		p.finish(client, relayedPair+"resumed first second")
	})
}

func TestBadProxySettingsFailTheStart(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		for want, trusted := range map[string][]string{`"10.0.0.0/88"`: {"::1", "10.0.0.0/88"}, "no proxy": nil, "at least one": {" "}} {
			f := newFixture(r, Config{Workers: 1})
			f.Listen(anyPort, greeter).SetProxyProtocol(trusted...)
			expectMention(r, f.begin(), anyPort, want)
		}
		f := newFixture(r, Config{Workers: 1})
		f.Listen(anyPort, nil).SetProxyProtocol(loopback)
		expectMention(r, f.begin(), "is nil")
	})
}

func TestSetProxyProtocolPanicsAfterTheStart(t *testing.T) {
	simulated(t, func(r *rig.Rig) {
		p := serveProxied(r, greeter)
		defer func() { expectMention(r, fmt.Errorf("%v", recover()), "after the start") }()
		p.ln.SetProxyProtocol(loopback)
	})
}
