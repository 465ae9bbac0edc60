package server_test

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/rota/rota/internal/driver/sim"
	"github.com/rota/rota/internal/testing/rig"
	"github.com/rota/rota/server"
)

// h2Wire is a client that writes frames one by one, without TLS. They leave at its next read or flush.
type h2Wire struct {
	*http2.Framer
	site     *h2Site
	conn     rig.Client
	out      *bufio.Writer
	encoder  *hpack.Encoder
	block    bytes.Buffer
	stream   uint32
	settings map[http2.SettingID]uint32 // the server's
}

// h2Wired is h2Virtual for such clients.
func h2Wired(t *testing.T, cfg server.Config, test func(*h2Site)) {
	t.Helper()
	cfg.CleartextHTTP2 = true
	rig.Simulate(t, rig.Seed(t), sim.Faults{}, func(r *rig.Rig) { test(h2Start(r, cfg)) })
}

// frames returns a client that has exchanged settings.
func (s *h2Site) frames(settings ...http2.Setting) *h2Wire {
	s.Helper()
	conn, err := s.Connect(s.plain.Addr())
	s.Must(err)
	s.Cleanup(func() { conn.Close() })
	c := &h2Wire{site: s, conn: conn, out: bufio.NewWriterSize(conn, 1<<20), settings: map[http2.SettingID]uint32{}}
	c.Framer, c.encoder = http2.NewFramer(c.out, bufio.NewReader(conn)), hpack.NewEncoder(&c.block)
	c.AllowIllegalWrites, c.ReadMetaHeaders = true, hpack.NewDecoder(4096, nil)
	_, _ = c.out.WriteString(http2.ClientPreface)
	s.Must(c.WriteSettings(settings...))
	s.Must(h2Await[*http2.SettingsFrame](c).ForeachSetting(func(setting http2.Setting) error {
		c.settings[setting.ID] = setting.Val
		return nil
	}))
	h2Await[*http2.SettingsFrame](c)
	s.Must(c.WriteSettingsAck())
	return c
}

func h2Window(size uint32) http2.Setting {
	return http2.Setting{ID: http2.SettingInitialWindowSize, Val: size}
}

func (c *h2Wire) flush() { c.site.Helper(); c.site.Must(c.out.Flush()) }

// encode takes fields that are written as name=value.
func (c *h2Wire) encode(fields ...string) []byte {
	c.block.Reset()
	for _, f := range fields {
		name, value, _ := strings.Cut(f, "=")
		c.site.Must(c.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}))
	}
	return c.block.Bytes()
}

// begin opens a stream, which a body must follow if the method is POST.
func (c *h2Wire) begin(method, path string, fields ...string) (stream uint32) {
	return c.beginWith(method != "POST", append([]string{":method=" + method, ":scheme=http", ":authority=test", ":path=" + path}, fields...)...)
}

func (c *h2Wire) beginWith(end bool, fields ...string) (stream uint32) {
	const most = 16 << 10
	c.stream = (c.stream + 1) | 1
	block := c.encode(fields...)
	first := min(len(block), most)
	c.site.Must(c.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: block[:first], EndStream: end, EndHeaders: first == len(block)}))
	for block = block[first:]; len(block) > 0; block = block[min(len(block), most):] {
		c.site.Must(c.WriteContinuation(c.stream, len(block) <= most, block[:min(len(block), most)]))
	}
	return c.stream
}

// sendData sends size bytes, whatever the window.
func (c *h2Wire) sendData(stream uint32, size int) {
	for ; size > 0; size -= 16 << 10 {
		c.site.Must(c.WriteData(stream, false, make([]byte, min(size, 16<<10))))
	}
}

func (c *h2Wire) next() http2.Frame {
	c.site.Helper()
	c.flush()
	f, err := c.ReadFrame()
	c.site.Must(err)
	return f
}

// h2Await skips frames of other types, but fails at a GOAWAY.
func h2Await[F http2.Frame](c *h2Wire) F {
	c.site.Helper()
	for {
		switch f := c.next().(type) {
		case F:
			return f
		case *http2.GoAwayFrame:
			c.site.Fatalf("GOAWAY %v: %s", f.ErrCode, f.DebugData())
		}
	}
}

// reply returns a stream's status and body, or the code of its reset. It skips the frames of other streams.
func (c *h2Wire) reply(stream uint32) (text string) {
	c.site.Helper()
	for {
		f := c.next()
		if goAway, ok := f.(*http2.GoAwayFrame); ok && goAway.ErrCode != http2.ErrCodeNo {
			return fmt.Sprint("GOAWAY ", goAway.ErrCode)
		}
		if f.Header().StreamID != stream {
			continue
		}
		switch f := f.(type) {
		case *http2.MetaHeadersFrame:
			text += f.PseudoValue("status") + " "
		case *http2.DataFrame:
			text += string(f.Data())
		case *http2.RSTStreamFrame:
			return text + f.ErrCode.String()
		}
		if f.Header().Flags.Has(http2.FlagDataEndStream) {
			return strings.TrimSpace(text)
		}
	}
}

// sync returns once the server has read all that was sent.
func (c *h2Wire) sync() {
	c.site.Helper()
	c.site.Must(c.WritePing(false, [8]byte{}))
	for acked := false; !acked; {
		acked = h2Await[*http2.PingFrame](c).IsAck()
	}
}

func (c *h2Wire) wantAlive() {
	c.site.Helper()
	c.site.equal("another request", c.reply(c.begin("GET", "/hello")), "200 hello")
}
