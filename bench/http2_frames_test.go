package bench_test

import (
	"io"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/rota/rota/bench"
	"github.com/rota/rota/internal/wire/http2"
)

// answerFrames sends greeting, and then what respond returns for each request.
func answerFrames(greeting []byte, respond func(stream uint32) []byte) func(net.Conn) {
	return func(conn net.Conn) {
		_, _ = conn.Write(greeting)
		_, err := io.CopyN(io.Discard, conn, int64(len(http2.Preface)))
		var reader http2.Reader
		var f http2.Frame
		for buffer := make([]byte, 4096); err == nil; {
			var n int
			n, err = conn.Read(buffer)
			for in, whole := buffer[:n], true; whole; {
				in, whole, _ = reader.Next(&f, in, &http2.Limits{})
				if whole && f.Type == http2.Headers {
					_, _ = conn.Write(respond(f.Stream))
				}
			}
		}
	}
}

// emptyReply states a length, which is right only if it is 0.
func emptyReply(stream uint32, length int64) []byte {
	const status200 = 0x88
	return http2.EndHeaders(http2.AppendLength(append(http2.BeginHeaders(nil), status200), length), 0, stream, true)
}

func TestHTTP2Outcomes(t *testing.T) {
	settings := slices.Clip(http2.AppendSettings(nil))
	refuse := func(stream uint32) []byte { return http2.AppendReset(nil, stream, http2.RefusedStream) }
	for name, test := range map[string]struct {
		greeting []byte
		respond  func(stream uint32) []byte
		want     bench.Counts
		cause    bench.Cause
	}{
		"refused at first": {respond: func(stream uint32) []byte {
			if stream < 10 {
				return refuse(stream)
			}
			return emptyReply(stream, 0)
		}, want: bench.Counts{Successes: 6}},
		"one request for each connection": {respond: func(stream uint32) []byte {
			if stream > 1 {
				return nil
			}
			return append(http2.AppendGoAway(nil, 1, http2.NoError, ""), emptyReply(1, 0)...)
		}, want: bench.Counts{Successes: 6}},
		"always refused":      {respond: refuse, want: bench.Counts{Refusals: 6}},
		"goes away at once":   {greeting: http2.AppendGoAway(settings, 0, http2.NoError, ""), want: bench.Counts{Refusals: 6}},
		"allows no stream":    {greeting: http2.AppendSettings(nil, http2.Setting{ID: http2.MaxConcurrentStreams}), want: bench.Counts{Timeouts: 6}},
		"falls silent":        {want: bench.Counts{Timeouts: 6}},
		"a body that is cut":  {respond: func(stream uint32) []byte { return emptyReply(stream, 5) }, cause: bench.CauseBadReply},
		"an unopened stream":  {respond: func(uint32) []byte { return emptyReply(99, 0) }, cause: bench.CauseBadReply},
		"data without a head": {respond: func(stream uint32) []byte { return http2.AppendDataHeader(nil, stream, 0, true) }, cause: bench.CauseBadReply},
		"goes away in error":  {respond: func(uint32) []byte { return http2.AppendGoAway(nil, 0, http2.EnhanceYourCalm, "") }, cause: bench.CauseGoAway},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := bench.Config{Connections: 1, Streams: 3, Requests: 6}
			if test.greeting == nil {
				test.greeting = settings
			}
			if test.respond == nil {
				test.respond = func(uint32) []byte { return nil }
			}
			if test.want.Timeouts > 0 {
				cfg.Timeout = 500 * time.Millisecond
			}
			wantErrors := map[bench.Cause]int64{}
			if test.cause != "" {
				test.want.ConnectionErrors, wantErrors[test.cause] = 6, 6
			}
			cfg.URL = serve(t, listen(t), answerFrames(test.greeting, test.respond))
			r := run(t, cfg)
			wantCounts(t, r, test.want)
			if !maps.Equal(r.Errors, wantErrors) || test.want.Timeouts > 0 && r.Reconnects == 0 {
				t.Errorf("got errors %v and %d reconnects", r.Errors, r.Reconnects)
			}
		})
	}
}
