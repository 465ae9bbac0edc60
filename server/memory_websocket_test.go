package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/testing/wsdeflate"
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

func TestSmallWebSocketMessagesThatInflateGreatlyStayWithinTheBudget(t *testing.T) {
	const size = 512 << 10
	frame := ws.NewBinaryFrame(wsdeflate.Deflate(make([]byte, size)))
	frame.Header.Rsv = wsdeflate.RSV1
	unevicted(t, 8<<20, func(r *rig.Rig) {
		held, most := 0, 0
		h, err := websocket.New(websocket.Handler[int]{Compression: true, MaxMessage: size, Message: func(c *websocket.Conn[int], m websocket.Message) error {
			held += len(m.Data)
			most = max(most, held)
			err := c.Task().Sleep(time.Second)
			held -= len(m.Data)
			_, _ = c.Send(websocket.Message{Data: fmt.Append(nil, len(m.Data), most <= 8<<20)}) // the client sees what is missing
			return err
		}})
		r.Must(err)
		s := httpStart(r, server.Config{}, "127.0.0.1:0", nil)
		s.handle("/", h)
		crowd(r, 40, func() error {
			c := s.dial(httpHead("GET /", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
				"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==", "Sec-WebSocket-Extensions: permessage-deflate"))
			c.rawHead()
			if err := ws.WriteFrame(c, ws.MaskFrame(frame)); err != nil {
				return err
			}
			s.wantNext(c.in, "\x81\x0b524288 true")
			return nil
		}, s.wantServedAtOnce)
	})
}
