package websocket

import (
	"bytes"
	"testing"

	"github.com/gobwas/ws"

	"github.com/rota/rota/server/internal/published"
)

func TestSubscribersOfOneFormatShareOneFrame(t *testing.T) {
	var (
		a, b   Conn[int]
		frames published.Frames
	)
	large := bytes.Repeat([]byte("x"), 100_000)
	frame := func(c *Conn[int], f format) *outgoing {
		m, err := c.framePublished(f, large, &frames)
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	plain, compressed := format{op: ws.OpText}, format{ws.OpText, maxWindowBits}
	if frame(&a, compressed) != frame(&b, compressed) || frame(&a, plain) != frame(&b, plain) || frame(&a, plain).plain != frame(&a, compressed).plain {
		t.Error("it was framed twice")
	}
	if frame(&a, plain) == frame(&a, compressed) || frame(&a, plain) == frame(&a, format{op: ws.OpBinary}) {
		t.Error("two formats share a frame")
	}
}
