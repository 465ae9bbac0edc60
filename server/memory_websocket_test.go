package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
	"github.com/rota/rota/server/websocket"
)

func TestSteadyWebSocketMessagesInFragmentsAllComplete(t *testing.T) {
	for _, fragment := range []int{4 << 10, 128 << 10} {
		t.Run(fmt.Sprint(fragment), func(t *testing.T) {
			var message strings.Builder
			op := ws.OpBinary
			for piece := range slices.Chunk([]byte(httpPayload()[:512<<10]), fragment) {
				_ = ws.WriteFrame(&message, ws.MaskFrame(ws.NewFrame(op, false, piece))) // a Builder takes everything
				op = ws.OpContinuation
			}
			_ = ws.WriteFrame(&message, ws.MaskFrame(ws.NewFrame(op, true, nil)))
			unevicted(t, 8<<20, func(r *rig.Rig) {
				h, err := websocket.New(websocket.Handler[int]{MaxMessage: 512 << 10, Message: func(c *websocket.Conn[int], m websocket.Message) error {
					_, err := c.Send(websocket.Message{Data: fmt.Append(nil, len(m.Data))})
					return err
				}})
				r.Must(err)
				s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
				s.handle("/", h)
				crowd(r, 40, func() error {
					c := s.dial(httpHead("GET /", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=="))
					c.rawHead()
					if err := steadily(c, strings.NewReader(message.String()), message.Len()); err != nil {
						return err
					}
					s.wantNext(c.in, "\x81\x06524288") // a text frame with the size
					return nil
				}, s.wantServedAtOnce)
			})
		})
	}
}
