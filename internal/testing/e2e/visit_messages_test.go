package e2e

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/gobwas/ws"

	"github.com/rota/rota/backpressure"
	"github.com/rota/rota/internal/testing/wsdeflate"
)

func (v *visit) speakFrames() error {
	for volleys := v.random.IntN(4); volleys >= 0; volleys-- {
		var text, echo []byte
		crashes := false
		for range pick(v.random, 1, 3, 10) {
			frame := v.command()
			text = append(binary.BigEndian.AppendUint32(text, uint32(len(frame))), frame...)
			if crashes = crashes || frame[0] == crashInstead; !crashes {
				echo = text
			}
		}
		wait := v.ask(text, volleys == 0)
		err := v.expectEcho(echo, crashes)
		if err != nil || crashes {
			v.wire.Close() // which frees the writer
		}
		if wait(); err != nil || crashes {
			return err
		}
		v.served.Add(1)
	}
	return nil
}

func (v *visit) expectEcho(echo []byte, thenEnd bool) error {
	got := make([]byte, len(echo))
	n, err := io.ReadFull(v.conn, got)
	switch v.answering = n > 0; {
	case !bytes.Equal(got[:n], echo[:n]):
		return wrong("the echo differs within %d bytes", n)
	case err != nil:
		return fmt.Errorf("after %d bytes of %d: %w", n, len(echo), err)
	case thenEnd:
		if extra, _ := io.Copy(io.Discard, v.conn); extra > 0 {
			return wrong("%d bytes followed a panic", extra)
		}
	}
	return nil
}

func (v *visit) speakWebSocket() error {
	dialer := pick(v.random, ws.Dialer{}, wsdeflate.Offering(ws.Dialer{}))
	early, agreed, err := dialer.Upgrade(v.conn, &url.URL{Host: "localhost", Path: "/websocket"})
	if status, refused := errors.AsType[ws.StatusError](err); refused && status == 503 {
		return nil
	} else if err != nil {
		return err
	}
	if len(agreed.Extensions) != len(dialer.Extensions) {
		return wrong("%v was offered, and %v agreed", dialer.Extensions, agreed.Extensions)
	}
	compresses := len(agreed.Extensions) > 0
	if early == nil {
		early = bufio.NewReader(v.conn)
	}
	for range 1 + v.random.IntN(5) {
		message := v.command()
		if oneIn(v.random, 2) { // so that it can shrink
			for i := 1; i < len(message); i++ {
				message[i] &= 3
			}
		}
		// A compressed message is held in both forms, each rounded up, and what cannot fit the budget is aborted.
		_, budget := backpressure.MemoryUse()
		wait := v.ask(v.fragment(message, compresses && !oneIn(v.random, 4) && int64(len(message)) < budget/8), false)
		v.answering = true // even an idle WebSocket is owed a Close frame
		frame, err := wsdeflate.ReadFrame(early)
		if frame.Header.Rsv != 0 && !compresses {
			err = wrong("a frame is compressed, which was not agreed")
		} else if err == nil {
			err = v.judgeFrame(frame, message)
		}
		if err != nil {
			v.wire.Close() // which frees the writer
		}
		if wait(); errors.Is(err, errOver) {
			return nil
		} else if err != nil {
			return err
		}
		v.served.Add(1)
	}
	return nil
}

func (v *visit) judgeFrame(frame ws.Frame, message []byte) error {
	code, reason := ws.ParseCloseFrameData(frame.Payload)
	switch closes := frame.Header.OpCode == ws.OpClose; {
	case closes && (code == ws.StatusGoingAway && v.draining() || code == ws.StatusInternalServerError && message[0] == crashInstead):
		return errOver
	case closes:
		return fmt.Errorf("closed with %d %q", code, reason)
	case !bytes.Equal(frame.Payload, message):
		return wrong("a frame of type %d and %d bytes is no echo of %d", frame.Header.OpCode, len(frame.Payload), len(message))
	default:
		return nil
	}
}

// fragment returns message as a client's frames, with pongs among them.
func (v *visit) fragment(message []byte, compress bool) (text []byte) {
	if compress {
		message = wsdeflate.Deflate(message)
	}
	for op := ws.OpBinary; len(message) > 0; op = ws.OpContinuation {
		n := pick(v.random, len(message), upTo(v.random, len(message)))
		frame := ws.NewFrame(op, n == len(message), message[:n])
		if compress && op != ws.OpContinuation {
			frame.Header.Rsv = wsdeflate.RSV1
		}
		text = slices.Concat(text, ws.MustCompileFrame(ws.MaskFrame(frame)))
		if message = message[n:]; oneIn(v.random, 4) {
			text = append(text, ws.MustCompileFrame(ws.MaskFrame(ws.NewPongFrame(nil)))...)
		}
	}
	return text
}
