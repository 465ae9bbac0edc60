// Package h2 serves HTTP/2 connections on the loop (RFC 9113). A connection reads frames and schedules
// output. Each of its streams is the transport of one request, whose handler runs as a task.
package h2

import (
	"cmp"
	"math"
	"strings"

	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
	"github.com/rota/rota/server/internal/exchange"
	"github.com/rota/rota/server/internal/session"
	"github.com/rota/rota/server/internal/stdhttp"
)

// Config is server.HTTP2Config with its defaults, except that StreamWindow may be 0.
type Config struct {
	MaxStreams                                    int
	StreamWindow, MaxStreamWindow                 int
	MaxResets, MaxControlFrames, MaxContinuations int
}

// Service is one listener on one worker.
type Service struct {
	*exchange.Service
	cfg    Config
	limits http2.Limits
	runner *stdhttp.Runner
	meter  *metrics.HTTP2Meter

	newStreams int64 // begun by the input at hand. They reach the meter together
	spares     session.Pool[stream]
	scratch    []byte // for a connection to borrow as its out
	lowerNames map[string]string
}

// NewService returns the engine for s's HTTP/2 connections.
func NewService(s *exchange.Service, runner *stdhttp.Runner, cfg Config) *Service {
	meter := new(metrics.HTTP2Meter) // which nobody reads, if there are no metrics
	if s.Requests != nil {
		meter = &s.Requests.HTTP2
	}
	return &Service{
		Service: s, cfg: cfg, runner: runner, meter: meter, lowerNames: map[string]string{},
		limits: http2.Limits{Bytes: s.Cfg.HeaderBytes + s.Cfg.RequestLine, Fields: s.Cfg.HeaderCount, Continuations: cfg.MaxContinuations},
	}
}

// Open returns the handler of a connection whose input begins with the preface.
func (s *Service) Open(raw *reactor.Conn) reactor.Handler {
	c := &conn{
		service: s, raw: raw, tls: raw.TLS(),
		input:  input{preface: http2.Preface, link: window.NewLink(s.streamWindow(), s.cfg.MaxStreamWindow, s.Core.Clock())},
		output: output{sendWindow: http2.InitialWindow, firstSendWindow: http2.InitialWindow},
	}
	s.meter.Connections.Add(1)
	s.meter.Open.Add(1)
	c.resets.fill(s.cfg.MaxResets)
	c.controlFrames.fill(s.cfg.MaxControlFrames)
	// A connection that stopped reading while its output is full would miss the frames that open its windows.
	session.Sockets.Streamed(raw, true)
	out := http2.AppendSettings(c.buffer(),
		http2.Setting{ID: http2.MaxConcurrentStreams, Value: uint32(s.cfg.MaxStreams)},
		http2.Setting{ID: http2.InitialWindowSize, Value: uint32(c.link.First())},
		http2.Setting{ID: http2.MaxHeaderListSize, Value: s.headerListSize()},
	)
	c.out = window.AppendOpening(out)
	c.settle()
	return c
}

func (s *Service) streamWindow() int {
	return cmp.Or(s.cfg.StreamWindow, min(window.Default(), s.cfg.MaxStreamWindow))
}

// headerListSize is the limit on a head as HPACK measures it, with 32 bytes for each field.
func (s *Service) headerListSize() uint32 {
	const overhead = 32
	return uint32(min(int64(s.limits.Bytes)+overhead*min(int64(s.limits.Fields), math.MaxInt32), math.MaxInt32))
}

// lowerName spares the names that handlers set again and again an allocation.
func (s *Service) lowerName(name string) string {
	const mostNames, longestName = 256, 64
	lower, known := s.lowerNames[name]
	if !known {
		lower = strings.ToLower(name)
		if len(s.lowerNames) == mostNames {
			clear(s.lowerNames)
		}
		if len(name) <= longestName {
			s.lowerNames[strings.Clone(name)] = strings.Clone(lower) // name may be part of a large string
		}
	}
	return lower
}
