package h2client

import (
	"slices"
	"testing"

	"github.com/rota/rota/internal/wire/http2"
)

var post = &Request{Fields: []http2.Field{{Name: ":method", Value: "POST"}}, Body: make([]byte, 100_000)}

func head(stream uint32, end bool) []byte {
	const status200 = 0x88
	return http2.EndHeaders(append(http2.BeginHeaders(nil), status200), 0, stream, end)
}

func windowSetting(size uint32) []byte {
	return http2.AppendSettings(nil, http2.Setting{ID: http2.InitialWindowSize, Value: size})
}

// exchange gives s some input, and returns the bytes of data and of window that it then sends.
func exchange(t *testing.T, s *Session[int], in []byte) (data, window int) {
	t.Helper()
	if err := s.Receive(in); err != nil {
		t.Fatal(err)
	}
	var reader http2.Reader
	var f http2.Frame
	for out := s.Output(nil, 1<<20); len(out) > 0; {
		out, _, _ = reader.Next(&f, out, &limits)
		data, window = data+f.Length, window+f.Increment
	}
	return data, window
}

func openOne(t *testing.T, request *Request) *Session[int] {
	s := New(func(int, int, error) {})
	s.Output(nil, 0)
	exchange(t, s, windowSetting(10))
	s.Open(0, request)
	return s
}

func TestABodyKeepsWithinBothWindows(t *testing.T) {
	s := openOne(t, post)
	for i, step := range []struct {
		in   []byte
		want int
	}{
		{nil, 10},
		{windowSetting(0), 0},
		{http2.AppendWindowUpdate(nil, 1, 15), 5},
		{windowSetting(1 << 20), http2.InitialWindow - 15},
		{head(1, true), 0},
		{http2.AppendWindowUpdate(nil, 0, 1<<20), len(post.Body) - http2.InitialWindow},
	} {
		if data, _ := exchange(t, s, step.in); data != step.want {
			t.Errorf("step %d sent %d bytes, want %d", i, data, step.want)
		}
	}
	if s.Len() != 0 {
		t.Error("the stream is still open")
	}
}

func TestAnEndlessReplyGetsItsWindowsBack(t *testing.T) {
	s := openOne(t, &Request{})
	exchange(t, s, head(1, false))
	frame := append(http2.AppendDataHeader(nil, 1, http2.MaxPayload, false), make([]byte, http2.MaxPayload)...)
	var granted int
	for range receiveWindow / http2.MaxPayload {
		_, window := exchange(t, s, frame)
		granted += window
	}
	if granted/2 != receiveWindow {
		t.Errorf("the stream and the connection got back %d", granted)
	}
}

func FuzzEveryRequestHasOneOutcome(f *testing.F) {
	f.Add(slices.Concat(head(3, false), http2.AppendDataHeader(nil, 3, 0, true), head(1, true), head(1, true)), uint8(7))
	f.Add(slices.Concat(http2.AppendReset(nil, 1, http2.RefusedStream), http2.AppendGoAway(nil, 3, http2.NoError, "")), uint8(0))
	f.Add(slices.Concat(windowSetting(1<<30), http2.AppendWindowUpdate(nil, 0, 1<<20), http2.AppendPing(nil, [8]byte{}, false)), uint8(99))
	f.Fuzz(func(t *testing.T, in []byte, piece uint8) {
		var outcomes [4]int
		s, opened := New(func(i, _ int, _ error) { outcomes[i]++ }), 0
		for p := range slices.Chunk(append(http2.AppendSettings(nil), in...), int(piece)+1) {
			for ; opened < len(outcomes) && s.CanOpen(); opened++ {
				s.Open(opened, post)
			}
			if s.Receive(p) != nil {
				break
			}
			s.Output(nil, 1)
		}
		s.Abort(ErrReset)
		if slices.ContainsFunc(outcomes[:opened], func(n int) bool { return n != 1 }) || s.Len() > 0 {
			t.Errorf("%d requests had the outcomes %v", opened, outcomes)
		}
	})
}
