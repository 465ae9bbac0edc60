//go:build linux

package load

import (
	"fmt"
	"net/url"
	"time"

	"github.com/gobwas/httphead"
	"github.com/gobwas/ws"
)

// The frames are binary. Text would be more work for a server that validates it than for one that does not.
var (
	echoedFrame = ws.MustCompileFrame(ws.NewBinaryFrame([]byte(echoMessage)))
	maskedFrame = ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame([]byte(echoMessage))))
)

var (
	compressedText  = quotes(0)
	compressedFrame = textFrame(compressedText, true)
)

// browserOffer is the compression that Chrome offers.
var browserOffer = []httphead.Option{httphead.NewOption("permessage-deflate", map[string]string{"client_max_window_bits": ""})}

func (c Conn) upgrade(compressed bool) error {
	var dialer ws.Dialer
	if compressed {
		dialer.Extensions = browserOffer
	}
	if err := c.tcp.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	surplus, agreed, err := dialer.Upgrade(c.wire, &url.URL{Host: "localhost", Path: WebSocket})
	if err != nil {
		return fmt.Errorf("%w: upgrade to WebSocket: %w", ErrWrongReply, err)
	} else if surplus != nil {
		return fmt.Errorf("%w: a frame that nothing asked for", ErrWrongReply)
	} else if len(agreed.Extensions) != len(dialer.Extensions) {
		return fmt.Errorf("%w: the server did not agree to compress", ErrWrongReply)
	}
	return nil
}

// ping waits for the pong.
func (c Conn) ping() error {
	pong := ws.MustCompileFrame(ws.NewPongFrame(nil))
	_, err := c.roundTrip(ws.MustCompileFrame(ws.MaskFrame(ws.NewPingFrame(nil))), checkExactly(string(pong)))
	return err
}
