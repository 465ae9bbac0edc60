package tlsrecord

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/rota/rota/internal/testing/certs"
	"github.com/rota/rota/internal/testing/property"
)

// tap is one end of a pipe during a handshake. Afterwards it reads from in. It keeps what is written.
type tap struct {
	net.Conn
	in      io.Reader
	written []byte
}

func (t *tap) Read(p []byte) (int, error) {
	if t.in != nil {
		return t.in.Read(p)
	}
	return t.Conn.Read(p)
}

func (t *tap) Write(p []byte) (int, error) {
	t.written = append(t.written, p...)
	if t.in != nil {
		return len(p), nil
	}
	return t.Conn.Write(p)
}

// pair is two ends of crypto/tls after their handshake, and this package's state in place of the server's.
type pair struct {
	client, server       *tls.Conn
	clientTap, serverTap *tap
	own                  *Conn
	forger               half // seals as the client
}

func shake(t testing.TB, serverCfg, clientCfg *tls.Config) *pair {
	a, b := net.Pipe()
	keys, serverCfg := new(KeyLog), serverCfg.Clone()
	serverCfg.KeyLogWriter = keys
	p := &pair{clientTap: &tap{Conn: a}, serverTap: &tap{Conn: b}}
	p.client, p.server = tls.Client(p.clientTap, clientCfg), tls.Server(p.serverTap, serverCfg)
	done := make(chan error)
	go func() { done <- p.client.Handshake() }()
	if err := errors.Join(p.server.Handshake(), <-done); err != nil {
		t.Fatal(err)
	}
	suite := p.server.ConnectionState().CipherSuite
	p.own, p.forger = must(New(suite, keys.Client, keys.Server, p.serverTap.written)), must(newHalf(suite, keys.Client, 0))
	p.clientTap.in, p.serverTap.in, p.clientTap.written, p.serverTap.written = new(bytes.Buffer), new(bytes.Buffer), nil, nil
	return p
}

func newPair(t testing.TB) *pair {
	cert := certs.New(t, "test")
	return shake(t, cert.Server(), cert.Client())
}

// clientReads returns what the client makes of records.
func (p *pair) clientReads(records []byte, size int) (string, error) {
	p.clientTap.in.(*bytes.Buffer).Write(records)
	got := make([]byte, size)
	n, err := io.ReadFull(p.client, got)
	return string(got[:n]), err
}

func (p *pair) clientWrites(text string) []byte {
	_, _ = io.WriteString(p.client, text)
	written := p.clientTap.written
	p.clientTap.written = nil
	return written
}

func move(t testing.TB, c *Conn) *Conn {
	state, err := c.Export()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Seal(nil, []byte("x")); !errors.Is(err, ErrEnded) {
		t.Fatal("the state that was exported can still seal")
	}
	moved := must(Import(state))
	if _, err := Import(state); err == nil {
		t.Fatal("one state was imported twice")
	}
	return moved
}

func TestClientOfCryptoTLSNoticesNoTakeoverOrMove(t *testing.T) {
	cert := certs.New(t, "test")
	for _, tickets := range []bool{false, true} {
		clientCfg := cert.Client()
		if tickets {
			clientCfg.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		}
		serverCfg := cert.Server()
		serverCfg.WrapSession = func(tls.ConnectionState, *tls.SessionState) ([]byte, error) { return []byte("ticket"), nil }
		p := shake(t, serverCfg, clientCfg)
		if p.own.out.seq > 0 != tickets {
			t.Errorf("with tickets %t, %d records were counted", tickets, p.own.out.seq)
		}
		for _, size := range []int{1, maxPlaintext, maxPlaintext + 1, 100_000} {
			text := strings.Repeat("x", size-1) + "\x00"
			plain, reply, rest, err := p.own.Open(nil, nil, p.clientWrites(text))
			if string(plain) != text || len(reply)+len(rest) > 0 || err != nil {
				t.Fatalf("%d bytes were opened as %d: %v", size, len(plain), err)
			}
			p.own = move(t, p.own)
			if got, err := p.clientReads(must(p.own.Seal(nil, plain)), size); got != text {
				t.Fatalf("%d bytes were read as %d: %v", size, len(got), err)
			}
		}
		if _, err := p.clientReads(p.own.Close(nil), 1); err != io.EOF { //nolint:errorlint // only close_notify gives it bare
			t.Errorf("the end was read as %v", err)
		}
	}
}

func TestKeysChangeAtTheirLimit(t *testing.T) {
	for _, s := range suites {
		secret := bytes.Repeat([]byte{1}, s.hash().Size())
		state := func() *Conn {
			return must(Import(&State{Suite: s.id, ReadSecret: slices.Clone(secret), WriteSecret: slices.Clone(secret), ReadSeq: recordLimit - 1, WriteSeq: recordLimit - 1}))
		}
		sender, receiver := state(), state()
		records := must(sender.Seal(must(sender.Seal(nil, []byte("old "))), []byte("new")))
		plain, _, _, err := receiver.Open(nil, nil, records)
		if string(plain) != "old new" || err != nil || sender.out.seq != 1 || bytes.Equal(sender.out.secret, secret) {
			t.Errorf("suite %x: %q, %v, at record %d", s.id, plain, err, sender.out.seq)
		}
	}
}

func TestPeerThatPassesTheLimitIsAskedOnceForANewKey(t *testing.T) {
	p := newPair(t)
	old := slices.Clone(p.own.in.secret)
	p.own.in.seq = recordLimit
	records := must(p.own.Seal(must(p.own.Seal(nil, []byte("a"))), []byte("b")))
	p.own.in.seq = 0
	if got, err := p.clientReads(records, 2); got != "ab" || p.own.out.seq != 2 {
		t.Fatalf("the client read %q, %v, up to record %d", got, err, p.own.out.seq)
	}
	if plain, _, _, err := p.own.Open(nil, nil, p.clientWrites("c")); string(plain) != "c" || bytes.Equal(p.own.in.secret, old) {
		t.Errorf("its answer gave %q, %v", plain, err)
	}
}

// forge turns a script into records of the client's, and a last one with data. Each step is an action, a length and that many bytes.
func (p *pair) forge(script []byte) (records []byte) {
	var update []byte
	for len(script) >= 2 {
		action, content := script[0], script[2:min(len(script), 2+int(script[1]))]
		script = script[2+len(content):]
		kind, start := changeCipherSpec+action%4, len(records)
		switch action / 4 % 8 {
		case 0, 1:
			records = p.forger.seal(records, kind, content)
		case 2: // padded
			records = p.forger.seal(records, 0, slices.Concat(content, []byte{kind}, make([]byte, len(content))))
		case 3: // about the largest size
			records = p.forger.seal(records, kind, bytes.Repeat([]byte{action >> 5}, maxPlaintext-2+len(content)*len(content)))
		case 4: // not encrypted
			records = append(append(records, kind, 3, 3, 0, byte(len(content))), content...)
		case 5: // damaged
			records = p.forger.seal(records, kind, content)
			records[start+len(content)%(len(records)-start)] ^= 1 << (action >> 5)
		case 6: // no type at all, inside a record of any type
			p.forger.prepare()
			header := []byte{kind, 3, 3, 0, byte(len(content)/2 + tagSize)}
			records = p.forger.aead.Seal(append(records, header...), p.forger.nonce[:], content[:len(content)/2], header)
			p.forger.seq++
		default:
			records = append(records, content...)
		}
		if kind == handshake && action/4%8 <= 2 {
			update = append(update, content...)
		}
		if len(update) > len(keyUpdateHeader) {
			update = nil
			p.forger.nextKey()
		}
	}
	return p.forger.seal(records, applicationData, []byte("last"))
}

func step(action byte, content string) string {
	return string([]byte{action, byte(len(content))}) + content
}

var scripts = map[string]string{
	step(3, "data") + step(11, "padded") + step(3, ""):                "all",
	step(2, keyUpdateHeader+"\x01") + step(2, keyUpdateHeader+"\x00"): "all",
	step(2, "\x18\x00") + step(10, "\x00\x01") + step(2, "\x01"):      "all",
	step(1, "\x01\x5a") + step(16, "\x01") + step(0, "\x01"):          "all",
	step(15+32, "1") + step(27, ""):                                   "all",
	strings.Repeat(step(3, ""), maxUseless):                           "all",
	strings.Repeat(step(3, ""), maxUseless+1):                         "unexpected message",
	strings.Repeat(step(2, keyUpdateHeader+"\x00"), maxUseless+1):     "unexpected message",
	step(2, "\x18\x00") + step(3, "data"):                             "unexpected message",
	step(2, keyUpdateHeader+"\x00\x18"):                               "unexpected message",
	step(2, "\x04\x00\x00\x00"):                                       "unexpected message",
	step(2, ""):                                                       "unexpected message",
	step(1, "\x01"):                                                   "unexpected message",
	step(27, "\x00\x00\x00\x00"):                                      "unexpected message",
	step(26, "a\x17.."):                                               "unexpected message",
	step(2, keyUpdateHeader+"\x02"):                                   "error decoding message",
	step(16, "\x02"):                                                  "error decoding message",
	step(15+32, "12"):                                                 "record overflow",
	step(15+32, strings.Repeat("1", 20)):                              "record overflow",
	step(23, "1"):                                                     "protocol version",
	step(23, "damaged"):                                               "bad record MAC",
	step(17, "\x01\x00"):                                              "bad record MAC",
	step(3, "data") + step(1, "\x01\x00"):                             "EOF",
	step(1, "\x02\x28"):                                               "remote error: tls: handshake failure",
}

func TestEachRecordIsAcceptedOrItsFaultIsNamed(t *testing.T) {
	for script, want := range scripts {
		p := newPair(t)
		plain, reply, _, err := p.own.Open(nil, nil, p.forge([]byte(script)))
		if got := fmt.Sprint(err); want == "all" && !bytes.HasSuffix(plain, []byte("last")) || want != "all" && !strings.Contains(got, want) {
			t.Errorf("%q gave %v, want %s", script, err, want)
		}
		if strings.HasPrefix(fmt.Sprint(err), "local") {
			if _, told := p.clientReads(reply, 1); !strings.Contains(fmt.Sprint(told), want) || p.own.CanExport() {
				t.Errorf("after %q, the client was told %v", script, told)
			}
		}
	}
}

func FuzzAgreesWithCryptoTLS(f *testing.F) {
	for script := range scripts {
		f.Add([]byte(script), uint64(len(script)))
	}
	cert := certs.New(f, "test")
	serverCfg, clientCfg := cert.Server(), cert.Client()
	clientCfg.CurvePreferences = []tls.CurveID{tls.X25519}
	f.Fuzz(func(t *testing.T, script []byte, seed uint64) {
		p := shake(t, serverCfg, clientCfg)
		records := p.forge(script[:min(len(script), 300)])
		p.serverTap.in = bytes.NewReader(records)
		want, stdErr := io.ReadAll(p.server)

		var plain, reply, kept []byte
		var err error
		for next := property.Steps(seed); len(records) > 0 && err == nil; {
			n := min(next()*(1+len(records)/500), len(records))
			plain, reply, kept, err = p.own.Open(plain, reply, append(kept, records[:n]...))
			records = records[n:]
			if err == nil {
				p.own = move(t, p.own)
			}
		}
		if !bytes.Equal(plain, want) {
			t.Fatalf("it opened %.80q and ended with %v; crypto/tls opened %.80q and ended with %v", plain, err, want, stdErr)
		}
		// crypto/tls may still be waiting for the rest of a message that it would refuse.
		if accepted := errors.Is(err, io.EOF) || err == nil && len(kept) == 0; accepted && stdErr != nil {
			t.Fatalf("it accepted what crypto/tls refuses with %v", stdErr)
		}
		if err == nil && len(kept) == 0 && !bytes.Equal(reply, p.serverTap.written) {
			t.Fatal("its answers differ from those of crypto/tls")
		}
	})
}
