package server

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/rota/rota/internal/base/setting"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/server/internal/h2"
)

// HTTP2Config bounds each HTTP/2 connection. A zero field takes its environment
// variable, such as ROTA_HTTP2_MAX_STREAMS, or else its default.
type HTTP2Config struct {
	_ setting.Growable

	// MaxStreams is how many requests a client may have under way. As many handlers
	// run at most, counting those whose streams were reset. The default is 250.
	MaxStreams int
	// StreamWindow is how much of a body a client may send before its handler reads, at least
	// 64 KiB. The default is 256 KiB, or less if the memory budget is under 256 MiB.
	StreamWindow int
	// MaxStreamWindow is what that window may grow to, while the handler keeps pace
	// with the link and the memory budget has room. The default is 16 MiB.
	MaxStreamWindow int
	// MaxResets is how many streams a client may reset at once, or have reset for its mistakes, in 30 s.
	// Each reply allows half a reset more. The default is 1,000.
	MaxResets int
	// MaxControlFrames is how many PING, SETTINGS, PRIORITY, empty or unknown frames a client may send
	// in 30 s. Each request and each frame of data allows four more. The default is 1,000.
	MaxControlFrames int
	// MaxContinuations bounds the frames of a header block after its first. The default is 8 more than the largest head needs.
	MaxContinuations int
}

// withDefaults is given the size of the largest head.
func (cfg HTTP2Config) withDefaults(problems *setting.Problems, headBytes int) HTTP2Config {
	setting.Default(problems, "HTTP2.MaxStreams", &cfg.MaxStreams, 250)
	setting.Default(problems, "HTTP2.StreamWindow", &cfg.StreamWindow, 0)
	setting.Default(problems, "HTTP2.MaxStreamWindow", &cfg.MaxStreamWindow, max(16<<20, cfg.StreamWindow))
	setting.Default(problems, "HTTP2.MaxResets", &cfg.MaxResets, 1000)
	setting.Default(problems, "HTTP2.MaxControlFrames", &cfg.MaxControlFrames, 1000)
	setting.Default(problems, "HTTP2.MaxContinuations", &cfg.MaxContinuations, 8+headBytes/http2.MaxPayload)
	setting.AtMost(problems, "HTTP2.MaxStreams", cfg.MaxStreams, http2.MaxStream)
	setting.AtMost(problems, "HTTP2.MaxStreamWindow", cfg.MaxStreamWindow, http2.MaxWindow, "HTTP2.StreamWindow")
	setting.AtMost(problems, "HTTP2.StreamWindow", cfg.StreamWindow, cfg.MaxStreamWindow, "HTTP2.MaxStreamWindow")
	if smallest := cmp.Or(cfg.StreamWindow, cfg.MaxStreamWindow); smallest < http2.InitialWindow {
		err := fmt.Errorf("an HTTP2 window is %d: it must be at least %d, which clients may send unasked", smallest, http2.InitialWindow)
		problems.Add(setting.Blame(err, "HTTP2.StreamWindow", "HTTP2.MaxStreamWindow"))
	}
	return cfg
}

func (cfg HTTP2Config) engine() h2.Config {
	return h2.Config{
		MaxStreams: cfg.MaxStreams, StreamWindow: cfg.StreamWindow, MaxStreamWindow: cfg.MaxStreamWindow,
		MaxResets: cfg.MaxResets, MaxControlFrames: cfg.MaxControlFrames, MaxContinuations: cfg.MaxContinuations,
	}
}

// http2Enabled honours the switch that operators know from net/http.
func http2Enabled() bool { return !strings.Contains(os.Getenv("GODEBUG"), "http2server=0") }
