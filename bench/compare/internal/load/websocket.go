//go:build linux

package load

import (
	"fmt"
	"net/url"
	"time"

	"github.com/gobwas/ws"
)

// The frames are binary. Text would be more work for a server that validates it than for one that does not.
var (
	echoedFrame = ws.MustCompileFrame(ws.NewBinaryFrame([]byte(echoMessage)))
	maskedFrame = ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame([]byte(echoMessage))))
)

func (c Conn) upgrade() error {
	if err := c.tcp.SetDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	surplus, _, err := ws.Dialer{}.Upgrade(c.wire, &url.URL{Host: "localhost", Path: WebSocket})
	if err != nil {
		return fmt.Errorf("%w: upgrade to WebSocket: %w", ErrWrongReply, err)
	} else if surplus != nil {
		return fmt.Errorf("%w: a frame that nothing asked for", ErrWrongReply)
	}
	return nil
}
