package moves

import (
	"strings"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/testing/wsdeflate"
)

func TestCompressedMessageMovesHalfWayEvenToAReleaseWithCompressionOff(t *testing.T) {
	eachDriver(t, Settings{Compression: true}, func(s *site) {
		clients, long := s.connectEach([]kind{plainWS, secureWS}), strings.Repeat("é€", 100_000)
		payload := wsdeflate.Deflate([]byte("echo " + long))
		first := ws.NewFrame(ws.OpText, false, payload[:len(payload)/2])
		first.Header.Rsv = wsdeflate.RSV1
		last := fragment(ws.OpContinuation, true, string(payload[len(payload)/2:]))
		for _, s.Compression = range []bool{true, false, true} {
			for _, c := range clients {
				c.write(append(ws.MustCompileFrame(ws.MaskFrame(first)), fragment(ws.OpPing, true, "handled")...))
				equal(s, "the pong", c.next(), "handled")
				c.write(last[:len(last)/2])
			}
			s.reload()
			for _, c := range clients {
				c.write(last[len(last)/2:])
				start, err := c.in.Peek(1)
				s.Must(err)
				equal(s, "whether the reply is compressed", start[0]>>4&wsdeflate.RSV1 != 0, s.Compression)
				c.wantMoved(long)
			}
		}
		s.wantNoComplaint()
	})
}
