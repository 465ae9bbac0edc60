package http2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	peer "golang.org/x/net/http2"

	"github.com/rota/rota/internal/testing/property"
)

var testLimits = Limits{Bytes: 64 << 10, Fields: 128, Continuations: 8}

func describe(f *Frame) string {
	if f.Invalid != NoError {
		return fmt.Sprint("invalid on ", f.Stream)
	}
	switch f.Type {
	case Data, Headers:
		return fmt.Sprintf("%d on %d: %q, %d, end %t", f.Type, f.Stream, f.Payload, f.Length, f.EndStream)
	case Settings:
		return fmt.Sprint("settings ", slices.Collect(f.Settings()), f.Ack)
	case Ping:
		return fmt.Sprintf("ping %q %t", f.Payload, f.Ack)
	case GoAway:
		return fmt.Sprintf("goaway %d %d %q", f.LastStream, f.Code, f.Payload)
	default:
		return fmt.Sprint(f.Type, " on ", f.Stream, ": ", f.Increment, uint32(f.Code))
	}
}

// readAll gives a reader the input in steps, and describes each frame. It joins the pieces of a DATA frame.
func readAll(in []byte, step func() int) (frames []string, _ *Error) {
	var r Reader
	var data Frame
	for len(in) > 0 {
		n := min(step(), len(in))
		piece := slices.Clone(in[:n])
		in = in[n:]
		for rest := piece; len(rest) > 0; {
			var f Frame
			var ok bool
			var err *Error
			if data.Stream != 0 { // its padding gives no piece, so the next frame must not be read with it
				n := min(len(rest), r.dataLeft+r.padLeft)
				_, ok, err = r.Next(&f, rest[:n], &testLimits)
				rest = rest[n:]
			} else {
				rest, ok, err = r.Next(&f, rest, &testLimits)
			}
			if err != nil {
				return frames, err
			}
			switch {
			case ok && f.Type != Data:
				frames = append(frames, describe(&f))
			case ok && !f.Continued:
				data = f
				data.Payload = slices.Clone(f.Payload)
			case ok:
				data.Payload, data.EndStream = append(data.Payload, f.Payload...), f.EndStream
			}
			if data.Stream != 0 && r.dataLeft+r.padLeft == 0 {
				frames, data = append(frames, describe(&data)), Frame{}
			}
		}
		clear(piece) // it was only lent
	}
	return frames, nil
}

// readAsPeer is readAll by x/net's Framer. It stops at the first error, which it reports unless the input merely ended.
func readAsPeer(in []byte) (frames []string, err error) {
	framer := peer.NewFramer(nil, bytes.NewReader(in))
	framer.SetMaxReadFrameSize(MaxPayload)
	var block Frame
	for {
		read, err := framer.ReadFrame()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return frames, nil
		} else if err != nil {
			return frames, err
		}
		header := read.Header()
		f := Frame{Type: Type(header.Type), Stream: header.StreamID}
		switch read := read.(type) {
		case *peer.DataFrame:
			f.Payload, f.Length, f.EndStream = read.Data(), int(header.Length), read.StreamEnded()
		case *peer.HeadersFrame:
			f.Payload, f.EndStream = slices.Clone(read.HeaderBlockFragment()), read.StreamEnded()
			if read.HasPriority() && read.Priority.StreamDep == f.Stream {
				f.Invalid = ProtocolError
			}
			if !read.HeadersEnded() {
				block = f
				continue
			}
		case *peer.ContinuationFrame:
			block.Payload = append(block.Payload, read.HeaderBlockFragment()...)
			if !read.HeadersEnded() {
				continue
			}
			f = block
		case *peer.PriorityFrame:
			if read.StreamDep == f.Stream {
				f.Invalid = ProtocolError
			}
		case *peer.RSTStreamFrame:
			f.Code = Code(read.ErrCode)
		case *peer.SettingsFrame:
			f.Ack = read.IsAck()
			for i := range read.NumSettings() {
				s := read.Setting(i)
				if err := s.Valid(); err != nil && s.ID <= peer.SettingMaxHeaderListSize {
					return frames, err
				}
				f.Payload = append(f.Payload, AppendSettings(nil, Setting{SettingID(s.ID), s.Val})[HeaderSize:]...)
			}
		case *peer.PushPromiseFrame:
			return frames, errPush
		case *peer.PingFrame:
			f.Payload, f.Ack = read.Data[:], read.IsAck()
		case *peer.GoAwayFrame:
			f.LastStream, f.Code, f.Payload = read.LastStreamID, Code(read.ErrCode), read.DebugData()
		case *peer.WindowUpdateFrame:
			f.Increment = int(read.Increment)
		}
		frames = append(frames, describe(&f))
	}
}

func everyFrame() []byte {
	var out bytes.Buffer
	w := peer.NewFramer(&out, nil)
	_ = errors.Join(
		w.WriteSettings(peer.Setting{ID: peer.SettingInitialWindowSize, Val: 1000}, peer.Setting{ID: 99, Val: 1}), w.WriteSettingsAck(),
		w.WriteHeaders(peer.HeadersFrameParam{StreamID: 1, BlockFragment: []byte("ab"), PadLength: 3, Priority: peer.PriorityParam{StreamDep: 7}}),
		w.WriteContinuation(1, false, nil), w.WriteContinuation(1, true, []byte("cd")),
		w.WriteData(1, false, []byte("some data")), w.WriteDataPadded(1, true, []byte("padded"), make([]byte, 20)), w.WriteData(3, true, nil),
		w.WritePing(false, [8]byte{1}), w.WritePing(true, [8]byte{2}), w.WritePriority(5, peer.PriorityParam{StreamDep: 1}),
		w.WriteRSTStream(1, peer.ErrCodeCancel), w.WriteWindowUpdate(0, 5), w.WriteWindowUpdate(1, 6),
		w.WriteRawFrame(0x42, 0xff, 9, []byte("unknown")), w.WriteGoAway(3, peer.ErrCodeProtocol, []byte("why")),
	)
	return out.Bytes()
}

func FuzzReaderAgreesWithXNet(f *testing.F) {
	all := everyFrame()
	for seed := range uint64(20) {
		f.Add(all, seed)
	}
	for i := range all {
		changed := slices.Clone(all)
		changed[i] ^= 1 << (i % 4)
		f.Add(changed, uint64(i))
	}
	f.Fuzz(func(t *testing.T, in []byte, seed uint64) {
		got, err := readAll(in, func() int { return len(in) })
		if stepped, stepErr := readAll(in, property.Steps(seed)); !slices.Equal(stepped, got) || stepErr != err {
			t.Fatalf("at once: %q, %v\nin steps: %q, %v", got, err, stepped, stepErr)
		}
		want, peerErr := readAsPeer(in)
		both := min(len(got), len(want))
		if !slices.Equal(got[:both], want[:both]) {
			t.Fatalf("got %q, want %q", got, want)
		}
		switch {
		case len(got) < len(want) && (err == nil || err.Code != EnhanceYourCalm):
			t.Fatalf("it stopped with %v before %s", err, want[both])
		case peerErr == nil && len(got) > len(want):
			t.Fatalf("it made up %s", got[both])
		case len(got) > len(want) && !strings.HasPrefix(got[both], "invalid") && !strings.HasPrefix(got[both], "16 on"): // RFC 9218's frame is unknown here
			t.Fatalf("it accepted %s, where x/net says %v", got[both], peerErr)
		}
	})
}

func TestReaderNamesEachMistake(t *testing.T) {
	frame := func(kind Type, flags byte, stream uint32, payload string) []byte {
		return append(appendHeader(nil, len(payload), kind, flags, stream), payload...)
	}
	open, large := frame(Headers, 0, 1, "a"), strings.Repeat("x", MaxPayload)
	for want, in := range map[*Error][]byte{
		errTooLarge:         appendHeader(nil, MaxPayload+1, Data, 0, 1),
		errWrongSize:        frame(Ping, 0, 0, "short"),
		errNeedsStream:      frame(Data, 0, 0, ""),
		errNeedsConnection:  frame(Settings, 0, 1, ""),
		errPadding:          frame(Data, flagPadded, 1, "\x03ab"),
		errBlockInterrupted: slices.Concat(open, frame(Continuation, 0, 3, "")),
		errNoBlock:          frame(Continuation, 0, 1, ""),
		errPush:             frame(PushPromise, 0, 1, "1234"),
		errSetting:          AppendSettings(nil, Setting{MaxFrameSize, 100}),
		errWindowSetting:    AppendSettings(nil, Setting{InitialWindowSize, MaxWindow + 1}),
		errTooManySettings:  AppendSettings(nil, make([]Setting, maxSettings+1)...),
		errNoIncrement:      AppendWindowUpdate(nil, 0, 0),
		errContinuations:    slices.Concat(open, bytes.Repeat(frame(Continuation, 0, 1, ""), 9)),
	} {
		if _, err := readAll(in, property.Steps(1)); err != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	var r Reader
	in := slices.Concat(open, bytes.Repeat(frame(Continuation, 0, 1, large), 5))
	if _, _, err := r.Next(new(Frame), in, &Limits{Bytes: 1000, Continuations: 8}); err != errBlockTooLarge {
		t.Errorf("a block of 80 KiB gave %v", err)
	}
}

func TestReaderHoldsNothingBetweenFrames(t *testing.T) {
	var r Reader
	held := 0
	for _, b := range everyFrame() {
		if _, _, err := r.Next(new(Frame), []byte{b}, &testLimits); err != nil {
			t.Fatal(err)
		}
		held = max(held, r.Held())
	}
	if held == 0 || r.Held() != 0 || r.Unfinished() {
		t.Errorf("it held up to %d bytes, and still holds %d", held, r.Held())
	}
}

func TestXNetReadsWhatIsWritten(t *testing.T) {
	block := strings.Repeat("b", 2*MaxPayload+1)
	out := AppendSettingsAck(AppendSettings(nil, Setting{MaxConcurrentStreams, 250}))
	out = EndHeaders(append(BeginHeaders(out), block...), len(out), 1, true)
	out = EndHeaders(append(BeginHeaders(out), "short"...), len(out), 3, false)
	out = append(AppendDataHeader(out, 3, 4, true), "data"...)
	out = AppendGoAway(AppendWindowUpdate(AppendReset(AppendPing(out, [8]byte([]byte("12345678")), true), 5, Cancel), 7, 99), 9, EnhanceYourCalm, "why")
	want := []string{
		"settings [{3 250}] false", "settings [] true", `1 on 1: "` + block + `", 0, end true`, `1 on 3: "short", 0, end false`,
		`0 on 3: "data", 4, end true`, `ping "12345678" true`, "3 on 5: 0 8", "8 on 7: 99 0", `goaway 9 11 "why"`,
	}
	if got, err := readAsPeer(out); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %.60q, %v", got, err)
	}
}
