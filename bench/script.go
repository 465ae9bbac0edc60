package bench

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/bench/internal/h2client"
	"github.com/rota/rota/bench/internal/reply"
)

// defaultMessage ends its line, so that a server that echoes lines answers it too.
var defaultMessage = []byte(strings.Repeat("rotary ", 9) + "\n")

// script is one request of a run, and what a connection says before and after it.
type script struct {
	protocol protocol
	url      string // without its secrets
	method   string
	header   http.Header
	body     []byte

	request    []byte            // as it is sent, but for a datagram's number
	stream     *h2client.Request // in its place, for HTTP/2
	single     bool              // its connection carries nothing after it
	upgrade    []byte            // the head of a WebSocket's, without its key and its end
	closeFrame []byte            // sent before an orderly close
}

func newScript(t target, cfg Config) (s script, err error) {
	s = script{protocol: t.protocol, url: t.String(), body: cfg.Body, single: cfg.NewConnections}
	if s.header, err = checkHeader(cfg.Header); err != nil {
		return s, err
	}
	if len(s.body) == 0 && s.protocol != protocolHTTP {
		if s.body != nil {
			return s, errors.New("the message to be echoed is empty")
		}
		s.body = defaultMessage
	}
	switch method := strings.ToUpper(strings.TrimSpace(cfg.Method)); {
	case s.protocol == protocolHTTP:
		err = s.writeHTTP(t, method, cfg.HTTP2)
	case cfg.HTTP2:
		err = fmt.Errorf("HTTP/2 is for http and https, not %s", t.url.Scheme)
	case s.protocol == protocolWebSocket && (method == "" || method == http.MethodGet):
		err = s.writeWebSocket(t)
	case method != "":
		err = fmt.Errorf("a method is for http and https, not %s", t.url.Scheme)
	case len(s.header) > 0:
		err = fmt.Errorf("headers are for HTTP and WebSocket, not %s", t.url.Scheme)
	case s.protocol == protocolUDP:
		err = s.writeDatagram()
	default:
		s.request = s.body
	}
	return s, err
}

func (s *script) writeDatagram() error {
	switch {
	case s.single:
		return errors.New("UDP has no connections, so a request cannot have a new one")
	case len(s.body) > maxDatagram:
		return fmt.Errorf("the message has %d bytes, and a UDP datagram holds at most %d", len(s.body), maxDatagram)
	case len(s.body) < numberSize:
		s.body = make([]byte, numberSize)
	}
	s.request = s.body[:len(s.body)-numberSize]
	return nil
}

func (s *script) writeHTTP(t target, method string, http2 bool) error {
	s.method = method
	if method == "" {
		s.method = http.MethodGet
		if len(s.body) > 0 {
			s.method = http.MethodPost
		}
	}
	request, err := newRequest(t, s.method, s.header, s.body)
	if err != nil {
		return err
	}
	if http2 {
		s.stream, err = streamForm(request, s.body)
		return err
	}
	s.single = s.single || strings.EqualFold(s.header.Get("Connection"), "close")
	request.Close = s.single
	s.request, err = wireForm(request)
	return err
}

func (s *script) writeWebSocket(t target) error {
	if s.header["Sec-Websocket-Key"] != nil || s.header["Sec-Websocket-Extensions"] != nil {
		return errors.New("a WebSocket's key and extensions cannot be set")
	}
	request, err := newRequest(t, http.MethodGet, s.header, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "websocket")
	request.Header.Set("Sec-WebSocket-Version", "13")
	head, err := wireForm(request)
	if err != nil {
		return err
	}
	opcode := ws.OpBinary
	if utf8.Valid(s.body) {
		opcode = ws.OpText
	}
	s.upgrade, s.request = head[:len(head)-len("\r\n")], clientFrame(opcode, s.body)
	s.closeFrame = clientFrame(ws.OpClose, ws.NewCloseFrameBody(ws.StatusNormalClosure, ""))
	return nil
}

func (s *script) headerNames() []string { return slices.Sorted(maps.Keys(s.header)) }

func clientFrame(opcode ws.OpCode, payload []byte) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(opcode, true, payload)))
}

// open returns the reader for a new connection, and the upgrade, if any, that must succeed before its first request.
func (s *script) open() (replies reply.Reader, upgrade []byte) {
	switch s.protocol {
	case protocolWebSocket:
		var nonce [16]byte
		rand.Read(nonce[:])
		key := base64.StdEncoding.EncodeToString(nonce[:])
		return reply.NewWebSocket(key, s.body), slices.Concat(s.upgrade, []byte("Sec-WebSocket-Key: "+key+"\r\n\r\n"))
	case protocolEcho:
		return &reply.Echo{Message: s.body}, nil
	default:
		return &reply.HTTP{}, nil
	}
}
