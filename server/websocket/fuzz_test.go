package websocket_test

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/testing/wsdeflate"
)

// FuzzFrames checks that a server answers the same however its input is cut, and only with valid frames.
func FuzzFrames(f *testing.F) {
	f.Add(text("hi")+frame(ws.OpPing, "?")+frame(ws.OpClose, closeBody(1000, "bye"))+text("late"), uint64(1))
	f.Add(fragment(ws.OpText, false, "\xc3")+frame(ws.OpPong, "")+frame(ws.OpContinuation, "\xa9")+text("\xff"), uint64(2))
	f.Add(frame(ws.OpBinary, strings.Repeat("x", 126))+frame(ws.OpBinary, strings.Repeat("x", 201)), uint64(3))
	f.Add("\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff", uint64(4))
	f.Add(compressedText(prose(150))+marked(ws.OpText, false, "\xf2\x48")+frame(ws.OpContinuation, "\xcd\xc9\xc9\x07\x00")+compressedText("\xff"), uint64(5))
	f.Fuzz(func(t *testing.T, input string, cuts uint64) {
		answers := func(faults sim.Faults) (all []byte) {
			rig.Simulate(t, cuts, faults, func(r *rig.Rig) {
				c := setup{handler: handler{MaxMessage: 200, Compression: true}}.start(r).openOffering(chromiumOffer)
				c.send(input[:min(len(input), 1<<10)])
				r.Must(c.socket.CloseWrite())
				var err error
				all, err = io.ReadAll(c.in)
				if r.Must(err); r.Logged() != "" {
					r.Error("something was logged")
				}
			})
			return all
		}
		whole := answers(sim.Faults{})
		if cut := answers(sim.Faults{Short: 0.9}); !bytes.Equal(cut, whole) {
			t.Fatalf("cut:   %q\nwhole: %q", cut, whole)
		}
		for in := bytes.NewReader(whole); in.Len() > 0; {
			sent, err := wsdeflate.ReadFrame(in)
			op := sent.Header.OpCode
			sent.Header.Rsv &^= rsv1
			if err != nil || ws.CheckHeader(sent.Header, ws.StateClientSide) != nil || op == ws.OpText && !utf8.Valid(sent.Payload) || op == ws.OpClose && in.Len() > 0 {
				t.Fatalf("it sent %q", whole)
			}
		}
	})
}
