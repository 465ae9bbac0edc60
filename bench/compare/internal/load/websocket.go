//go:build linux

package load

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
)

const (
	// The sample key of RFC 6455, and the answer that it must get.
	socketKey    = "dGhlIHNhbXBsZSBub25jZQ=="
	socketAccept = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="

	upgradeRequest = "GET " + WebSocket + " HTTP/1.1\r\nHost: localhost\r\nUser-Agent: compare\r\n" +
		"Connection: Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + socketKey + "\r\n\r\n"

	// Final, binary, 64 bytes. Text would be more work for a server that validates it than for one that does not.
	frameHeader = "\x82\x40"
	echoedFrame = frameHeader + echoMessage
)

// maskedFrame is echoedFrame as a client sends it. Unmasking costs the server
// the same whether or not the key changes.
func maskedFrame() []byte {
	const maskBit, key = 0x80, "\x5a\xc3\x17\xe9"
	frame := append([]byte{frameHeader[0], frameHeader[1] | maskBit}, key...)
	for i := range len(echoMessage) {
		frame = append(frame, echoMessage[i]^key[i%len(key)])
	}
	return frame
}

func (c Conn) upgrade() error {
	_, err := c.roundTrip([]byte(upgradeRequest), checkUpgrade)
	return err
}

func checkUpgrade(r io.Reader) error {
	buffered := bufio.NewReader(r)
	reply, err := http.ReadResponse(buffered, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	switch {
	case reply.StatusCode != http.StatusSwitchingProtocols || !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket"):
		return errors.New("not an upgrade to WebSocket")
	case reply.Header.Get("Sec-WebSocket-Accept") != socketAccept:
		return errors.New("the key was not accepted")
	case buffered.Buffered() > 0:
		return errors.New("a frame that nothing asked for")
	}
	return nil
}
