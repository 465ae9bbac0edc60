package moves

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/testing/wsdeflate"
)

// kind is a protocol, and the listener that speaks it.
type kind struct{ protocol, listener string }

var (
	plainTCP, secureTCP   = kind{"tcp", "tcp"}, kind{"tcp", "tls"}
	plainWS, secureWS     = kind{"ws", "http"}, kind{"ws", "https"}
	plainHTTP, secureHTTP = kind{"http", "http"}, kind{"http", "https"}

	stateful = []kind{plainTCP, secureTCP, plainWS, secureWS}
	allKinds = []kind{plainTCP, secureTCP, plainWS, secureWS, plainHTTP, secureHTTP}
)

type client struct {
	net.Conn
	kind
	site  *site
	in    *bufio.Reader
	count int // of the replies so far
}

func (s *site) connect(k kind, change ...func(*tls.Config)) *client {
	s.Helper()
	network, dialer := "tcp", ws.Dialer{Protocols: []string{"chat"}}
	if k.listener == "unix" {
		network, dialer.Header = "unix", ws.HandshakeHeaderString("X-Forwarded-For: 192.0.2.7\r\n")
	}
	conn, err := net.Dial(network, s.addresses[k.listener])
	s.Must(err)
	s.Cleanup(func() { conn.Close() })
	c := &client{Conn: conn, kind: k, site: s}
	s.Must(conn.SetDeadline(time.Now().Add(rig.Patience)))
	switch k.listener {
	case "proxied":
		c.write([]byte("PROXY TCP4 192.0.2.7 192.0.2.1 1000 80\r\n"))
	case "tls", "https", "staying":
		cfg := s.cert.Client()
		for _, apply := range change {
			apply(cfg)
		}
		c.Conn = tls.Client(conn, cfg)
	}
	if k.protocol == "ws" {
		_, _, err = wsdeflate.Offering(dialer).Upgrade(c.Conn, &url.URL{Host: "test", Path: "/ws"})
		s.Must(err)
	}
	c.in = bufio.NewReaderSize(c.Conn, 512)
	c.ask("echo first")
	return c
}

func (s *site) connectEach(kinds []kind) (clients []*client) {
	s.Helper()
	for _, k := range kinds {
		clients = append(clients, s.connect(k))
	}
	return clients
}

func fragment(op ws.OpCode, last bool, text string) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, last, []byte(text))))
}

func (c *client) frame(text string) []byte {
	switch c.protocol {
	case "ws":
		return fragment(ws.OpText, true, text)
	case "http":
		_, body, _ := strings.Cut(text, " ")
		return fmt.Appendf(nil, "POST /echo HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	default:
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	}
}

func (c *client) write(p []byte) {
	c.site.Helper()
	_, err := c.Write(p)
	c.site.Must(err)
}

// receive returns the next frame, message or body. A Close frame is "close CODE".
func (c *client) receive() (string, error) {
	switch c.protocol {
	case "ws":
		frame, err := wsdeflate.ReadFrame(c.in)
		if code, _ := ws.ParseCloseFrameData(frame.Payload); frame.Header.OpCode == ws.OpClose {
			return fmt.Sprint("close ", code), err
		}
		return string(frame.Payload), err
	case "http":
		response, err := http.ReadResponse(c.in, nil)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	default:
		var size uint32
		if err := binary.Read(c.in, binary.BigEndian, &size); err != nil {
			return "", err
		}
		frame := make([]byte, min(size, 8<<20))
		_, err := io.ReadFull(c.in, frame)
		return string(frame), err
	}
}

func (c *client) next() string {
	c.site.Helper()
	text, err := c.receive()
	if err != nil {
		c.site.Fatalf("%v: %v", c.kind, err)
	}
	return text
}

type reply struct {
	release, pid int
	text         string
}

// parse fails unless the server has counted as many commands as the client.
func (c *client) parse(text string) (r reply, _ error) {
	if c.protocol != "http" {
		c.count++
	}
	words := strings.SplitN(text, " ", 4)
	if len(words) < 4 || words[0] != strconv.Itoa(c.count) {
		return r, fmt.Errorf("%v: got %.80q as reply %d", c.kind, text, c.count)
	}
	r.release, _ = strconv.Atoi(words[1]) // 0 is no release
	r.pid, _ = strconv.Atoi(words[2])
	r.text = words[3]
	return r, nil
}

func (c *client) reply() reply {
	c.site.Helper()
	r, err := c.parse(c.next())
	c.site.Must(err)
	return r
}

func (c *client) ask(command string) reply {
	c.site.Helper()
	c.write(c.frame(command))
	return c.reply()
}

// wantMoved expects the next reply to be text, from the latest release.
func (c *client) wantMoved(text string) {
	c.site.Helper()
	r := c.reply()
	equal(c.site, fmt.Sprint(c.kind, "'s release"), r.release, c.site.release)
	equal(c.site, fmt.Sprint(c.kind, "'s reply"), r.text, text)
}

func (c *client) wantAlive() {
	c.site.Helper()
	c.write(c.frame("echo alive"))
	c.wantMoved("alive")
}

// wantGracefulEnd expects a WebSocket's Close frame, and then FIN and no reset.
func (c *client) wantGracefulEnd(code int) {
	c.site.Helper()
	if c.protocol == "ws" {
		equal(c.site, "the last frame", c.next(), fmt.Sprint("close ", code))
		c.write(fragment(ws.OpClose, true, ""))
	}
	_, err := c.receive()
	equal(c.site, fmt.Sprint(c.kind, "'s end"), err, io.EOF)
	c.Close()
}
