// Package wsdeflate is the client's side of WebSocket compression, for tests. It uses the standard library's
// compressor, which the server does not.
package wsdeflate

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsflate"
)

// RSV1 is the [ws.Header.Rsv] of a compressed message's first frame.
const RSV1 = 0b100

// SyncTail is left off the end of a compressed message.
const SyncTail = "\x00\x00\xff\xff"

// Offering returns d with an offer of compression.
func Offering(d ws.Dialer) ws.Dialer {
	d.Extensions = append(d.Extensions, wsflate.Parameters{}.Option())
	return d
}

// Deflate returns the payload for a message.
func Deflate(message []byte) []byte {
	// The level is valid, and a bytes.Buffer never fails.
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.BestSpeed)
	_, _ = w.Write(message)
	_ = w.Flush()
	return bytes.TrimSuffix(out.Bytes(), []byte(SyncTail))
}

// ReadFrame reads a frame, and inflates its payload if it has RSV1. The header stays as it came.
func ReadFrame(from io.Reader) (ws.Frame, error) {
	f, err := ws.ReadFrame(from) //nolint:staticcheck // the peer is the test's own
	if err == nil && f.Header.Rsv == RSV1 {
		const finalBlock = "\x01" + SyncTail
		f.Payload, err = io.ReadAll(flate.NewReader(bytes.NewReader(slices.Concat(f.Payload, []byte(SyncTail+finalBlock)))))
	}
	return f, err
}
