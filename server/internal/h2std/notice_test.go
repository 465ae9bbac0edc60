package h2std

import (
	"bytes"
	"net"
	"slices"
	"testing"
)

type recordingConn struct {
	net.Conn
	written bytes.Buffer
}

func (c *recordingConn) Write(p []byte) (int, error) { return c.written.Write(p) }

func TestNoticeWaitsForTheEndOfAFrameAndOfAHeaderBlock(t *testing.T) {
	frame := func(kind, flags byte, payload string) []byte {
		return append([]byte{0, 0, byte(len(payload)), kind, flags, 0, 0, 0, 1}, payload...)
	}
	units := [][]byte{
		frame(4, 0, ""),
		slices.Concat(frame(http2Headers, 0, "ab"), frame(http2Continuation, 0, ""), frame(http2Continuation, http2EndHeaders, "c")),
		frame(0, 0, "\x00\x00\x00\x07"),
	}
	goAway := frame(http2GoAway, 0, "12345678")
	all := slices.Concat(slices.Concat(units...), goAway)
	for due := range len(all) + 1 {
		want := all // once net/http's GOAWAY has begun
		for end, i := 0, 0; i < len(units); i++ {
			if end += len(units[i]); due <= end {
				want = slices.Concat(all[:end], http2Notice, all[end:])
				break
			}
		}
		beneath := new(recordingConn)
		c := &noticeConn{Conn: beneath, lock: make(chan struct{}, 1)}
		_, _ = c.Write(all[:due]) // the recorder never fails
		c.giveNotice()
		for piece := range slices.Chunk(all[due:], 1) {
			_, _ = c.Write(piece)
		}
		if got := beneath.written.Bytes(); !bytes.Equal(got, want) {
			t.Errorf("due after %d bytes: wrote %x, want %x", due, got, want)
		}
	}
}
