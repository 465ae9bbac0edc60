//go:build linux

package load

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/gobwas/ws"
)

const (
	messageSize = 1 << 10
	// deflateTail ends a flushed block. RFC 7692 leaves it out of a message.
	deflateTail = "\x00\x00\xff\xff"
	// finalBlock is an empty last block, without which a reader would take the end for a cut.
	finalBlock = "\x01" + deflateTail
)

// quotes returns message n: 1 KiB of JSON, whose keys repeat and whose values do not. Each n gives another.
func quotes(n int) []byte {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	symbols, venues := strings.Fields("ALDR BRCH CEDR ELMS FIRS HAZL LRCH MAPL OAKS PINE ROWN YEWS"), strings.Fields("north south east west")
	const end = `],"trace":"`
	text := fmt.Appendf(nil, `{"type":"quotes","sequence":%d,"quotes":[`, n)
	for len(text) < messageSize-160 {
		bid := 10 + 500*random.Float64()
		text = fmt.Appendf(text, `{"symbol":%q,"venue":%q,"bid":%.2f,"ask":%.2f,"volume":%d,"time":"2026-03-02T14:%02d:%06.3fZ"},`,
			symbols[random.IntN(len(symbols))], venues[random.IntN(len(venues))], bid, bid+random.Float64(), random.IntN(1e6), n%60, 59*random.Float64())
	}
	text = append(text[:len(text)-1], end...)
	for len(text) < messageSize-len(`"}`) {
		text = fmt.Appendf(text, "%x", random.IntN(16))
	}
	return append(text, `"}`...)
}

// textFrame returns text as a client sends it.
func textFrame(text []byte, compressed bool) []byte {
	frame := ws.NewTextFrame(text)
	if compressed {
		var out bytes.Buffer
		// The level is valid, and a Buffer takes every write.
		deflater, _ := flate.NewWriter(&out, flate.BestSpeed)
		_, _ = deflater.Write(text)
		_ = deflater.Flush()
		frame = ws.NewTextFrame(bytes.TrimSuffix(out.Bytes(), []byte(deflateTail)))
		frame.Header.Rsv = ws.Rsv(true, false, false)
	}
	return ws.MustCompileFrame(ws.MaskFrame(frame))
}

var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

// checkText reads one message, in any number of frames. It must be want, and be compressed only if it should.
func checkText(r io.Reader, want []byte, compressed bool) error {
	var payload bytes.Buffer
	for opcode, last := ws.OpText, false; !last; opcode = ws.OpContinuation {
		header, err := ws.ReadHeader(r)
		switch {
		case err != nil:
			return err
		case header.OpCode != opcode || header.Masked || header.Length > maxReply || header.Rsv != ws.Rsv(compressed && opcode == ws.OpText, false, false):
			return fmt.Errorf("not the frame expected: %+v", header)
		}
		if _, err := io.CopyN(&payload, r, header.Length); err != nil {
			return err
		}
		last = header.Fin
	}
	got := payload.Bytes()
	if compressed {
		if len(got) >= len(want) {
			return errors.New("compression saved nothing")
		}
		var err error
		if got, err = inflate(got); err != nil {
			return err
		}
	}
	if !bytes.Equal(got, want) {
		return errors.New("not the message sent")
	}
	return nil
}

func inflate(payload []byte) ([]byte, error) {
	inflater := inflaters.Get().(io.ReadCloser)
	defer inflaters.Put(inflater)
	if err := inflater.(flate.Resetter).Reset(bytes.NewReader(append(payload, deflateTail+finalBlock...)), nil); err != nil {
		return nil, err
	}
	return io.ReadAll(inflater)
}
