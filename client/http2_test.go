package client_test

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rota/rota/client"
	"github.com/rota/rota/internal/testing/origin"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/scheduler"
)

// framed returns a trial whose upstream opens with these settings, and sends what answer returns for each request's head.
func framed(r *rig.Rig, answer func(conn net.Conn, stream uint32) []byte, settings ...http2.Setting) *trial {
	return frameByFrame(r, func(conn net.Conn, f *http2.Frame) []byte {
		if f.Type != http2.Headers {
			return nil
		}
		return answer(conn, f.Stream)
	}, settings...)
}

// frameByFrame is framed for an upstream that looks at every frame.
func frameByFrame(r *rig.Rig, answer func(net.Conn, *http2.Frame) []byte, settings ...http2.Setting) *trial {
	return newTrial(r, client.Config{CleartextHTTP2: true}, origin.Raw(r, func(conn net.Conn) {
		var reader http2.Reader
		var f http2.Frame
		buf, preface, limits := make([]byte, 64<<10), len(http2.Preface), http2.Limits{Bytes: 4096, Fields: 100}
		time.Sleep(time.Millisecond) // so the first requests are sent before the settings come
		_, err := conn.Write(http2.AppendSettings(nil, settings...))
		for err == nil {
			var n int
			var out []byte
			n, err = conn.Read(buf)
			in := buf[min(preface, n):n]
			for preface = max(preface-n, 0); len(in) > 0; {
				rest, ok, _ := reader.Next(&f, in, &limits)
				if ok {
					out = append(out, answer(conn, &f)...)
				}
				in = rest
			}
			_, _ = conn.Write(out) // the next read fails too
		}
	}))
}

func okFrame(stream uint32) []byte {
	const status200 = 0x88 // in HPACK's static table
	return http2.EndHeaders(append(http2.BeginHeaders(nil), status200), 0, stream, true)
}

func (c *trial) posts(t *scheduler.Task, n int) error {
	_, err := c.All(t, slices.Repeat([]*client.Request{{Method: "POST", URL: c.url, Body: []byte("body")}}, n)...)
	return err
}

func TestPOSTsBeyondAGOAWAYAreSentAgainHoweverOftenServersSendOne(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		const last = 19
		var served atomic.Int32
		c := framed(r, func(_ net.Conn, stream uint32) []byte {
			if stream > last {
				return nil
			}
			served.Add(1)
			if stream == last {
				return append(http2.AppendGoAway(nil, last, http2.NoError, ""), okFrame(stream)...)
			}
			return okFrame(stream)
		})
		c.run(func(t *scheduler.Task) { c.Must(c.posts(t, 100)) })
		c.equal("POSTs that were acted on", served.Load(), 100)
	})
}

func TestServerWithFewStreamsIsNotOverrunOnEachNewConnection(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		c := framed(r, func(_ net.Conn, stream uint32) []byte {
			if stream > 3 && stream < 200 {
				return http2.AppendReset(nil, stream, http2.RefusedStream)
			}
			time.Sleep(time.Second)
			return okFrame(stream)
		}, http2.Setting{ID: http2.MaxConcurrentStreams, Value: 2})
		c.run(func(t *scheduler.Task) { c.Must(c.posts(t, 100)) })
	})
}

func TestPOSTIsSentAgainOnlyIfRefusedAndNotForEver(t *testing.T) {
	for name, test := range map[string]struct {
		answer   func(uint32) []byte
		attempts int
	}{
		"refused":           {func(stream uint32) []byte { return http2.AppendReset(nil, stream, http2.RefusedStream) }, 5},
		"GOAWAY before any": {func(uint32) []byte { return http2.AppendGoAway(nil, 0, http2.NoError, "") }, 5},
		"reset":             {func(stream uint32) []byte { return http2.AppendReset(nil, stream, http2.InternalError) }, 1},
		"GOAWAY after it":   {func(stream uint32) []byte { return http2.AppendGoAway(nil, stream, http2.NoError, "") }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			virtual(t, func(r *rig.Rig) {
				var attempts atomic.Int32
				c := framed(r, func(_ net.Conn, stream uint32) []byte {
					attempts.Add(1)
					return test.answer(stream)
				})
				c.run(func(t *scheduler.Task) { c.equal("it failed", c.posts(t, 1) != nil, true) })
				c.equal("attempts", attempts.Load(), test.attempts)
			})
		})
	}
}

// A gRPC server closes the connection at the fourth PING since it last sent data.
func TestSlowReadersDoNotPingAnUpstreamThatIsQuiet(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		const status200, frames = 0x88, 15
		var pings atomic.Int32
		c := frameByFrame(r, func(_ net.Conn, f *http2.Frame) (out []byte) {
			switch {
			case f.Type == http2.Settings && !f.Ack:
				return http2.AppendSettingsAck(nil)
			case f.Type == http2.Ping:
				pings.Add(1)
				return http2.AppendPing(nil, [8]byte(f.Payload), true)
			case f.Type == http2.Headers:
				out = http2.EndHeaders(append(http2.BeginHeaders(nil), status200), 0, f.Stream, false)
				for range frames {
					out = append(http2.AppendDataHeader(out, f.Stream, http2.MaxPayload, false), payload[:http2.MaxPayload]...)
				}
			}
			return out
		})
		c.run(func(t *scheduler.Task) {
			var calls []*client.Call
			for range 2 {
				call, err := c.Open(t, &client.Request{URL: c.url})
				c.Must(err)
				calls = append(calls, call)
			}
			for _, call := range calls {
				for read := 0; read < frames*http2.MaxPayload; {
					c.Must(t.Sleep(2 * time.Second))
					data, err := call.Next(t)
					c.Must(err)
					read += len(data)
				}
			}
		})
		c.equal("PINGs", pings.Load(), 1)
	})
}

func TestGETThatMeetsADeadHTTP2ConnectionIsNotSentAgainOnItsSibling(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		var served sync.Map
		c := framed(r, func(conn net.Conn, stream uint32) []byte {
			if first, _ := served.LoadOrStore(conn, time.Now()); time.Since(first.(time.Time)) > 10*time.Second {
				conn.Close() // as a firewall does that has forgotten it
				return nil
			}
			time.Sleep(time.Second)
			return okFrame(stream)
		}, http2.Setting{ID: http2.MaxConcurrentStreams, Value: 1})
		c.run(func(t *scheduler.Task) {
			c.Must(c.posts(t, 1))
			c.Must(c.posts(t, 2))
			c.equal("connections", c.upstream.Accepted.Load(), 2)
			c.Must(t.Sleep(30 * time.Second))
			_, err := c.Get(t, c.url)
			c.wantErr(err, nil)
		})
	})
}

func TestGETIsSentAgainIfAnHTTP2ConnectionThatNeverAnsweredDiedWhileIdle(t *testing.T) {
	virtual(t, func(r *rig.Rig) {
		var requests atomic.Int32
		c := framed(r, func(conn net.Conn, stream uint32) []byte {
			switch requests.Add(1) {
			case 1:
				return http2.AppendReset(nil, stream, http2.InternalError)
			case 2:
				conn.Close()
			}
			return okFrame(stream)
		})
		c.run(func(t *scheduler.Task) {
			c.equal("the first call failed", c.posts(t, 1) != nil, true)
			c.Must(t.Sleep(30 * time.Second))
			_, err := c.Get(t, c.url)
			c.wantErr(err, nil)
			c.equal("requests", requests.Load(), 3)
		})
	})
}
