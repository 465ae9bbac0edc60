package doctor

import (
	"fmt"

	"github.com/rota/rota/internal/metrics"
)

// http2 is what the HTTP/2 connections of all loops did during the watch.
type http2 struct {
	open                 int64 // at the end
	connections, streams int64
	resets, goAways      reasons
}

var abuseRemedies = map[string]string{
	metrics.GoAwayResetFlood.String():   "If a client of yours has to cancel that many requests, raise HTTP2.MaxResets.",
	metrics.GoAwayControlFlood.String(): "If a client of yours has to send that many pings or other control frames, raise HTTP2.MaxControlFrames.",
	metrics.GoAwayOversized.String():    "If a client of yours has to send such large headers, raise MaxHeaderBytes and HTTP2.MaxContinuations.",
}

func (e *diagnosis) http2() (h http2) {
	for _, l := range e.loops {
		before, after := l.readings[0].HTTP2, last(l.readings).HTTP2
		if l.process.startedInWatch {
			before = metrics.HTTP2{}
		}
		if !l.process.exited {
			h.open += after.Open
		}
		h.connections += after.Connections - before.Connections
		h.streams += after.Streams - before.Streams
		h.resets, h.goAways = h.resets.plus(before.Resets, after.Resets), h.goAways.plus(before.GoAways, after.GoAways)
	}
	return h
}

// describe returns nothing for a service without HTTP/2 clients.
func (h http2) describe() []string {
	if h.open+h.connections+h.streams+h.goAways.total() == 0 {
		return nil
	}
	text := fmt.Sprintf("HTTP/2: %s, %s, and %d open at the end.", counted(h.streams, "stream"), counted(h.connections, "new connection"), h.open)
	if len(h.resets) > 0 {
		text += fmt.Sprintf(" Streams reset: %v.", h.resets)
	}
	if len(h.goAways) > 0 {
		text += fmt.Sprintf(" Connections closed with an error: %v.", h.goAways)
	}
	return []string{text}
}

func (e *diagnosis) findRefusedStreams() {
	h := e.http2()
	refused := h.resets.of(metrics.ResetRefused)
	if ratio(refused, h.streams) < tail {
		return
	}
	e.report(Finding{
		Fault:    refusedStreams,
		Summary:  fmt.Sprintf("%s of HTTP/2 streams were refused before their handlers ran.", percent(ratio(refused, h.streams))),
		Evidence: h.describe(),
		Remedy:   []string{"Clients may safely send those again. If they open more at once than HTTP2.MaxStreams, raise it, or have them use more connections."},
		mild:     true,
	})
}

func (e *diagnosis) findHTTP2Abuse() {
	h := e.http2()
	closed := h.goAways.of(metrics.GoAwayResetFlood, metrics.GoAwayControlFlood, metrics.GoAwayOversized)
	if closed == 0 {
		return
	}
	e.report(Finding{
		Fault:    http2Abuse,
		Summary:  fmt.Sprintf("The server closed %s for flooding it with frames.", counted(closed, "HTTP/2 connection")),
		Evidence: h.describe(),
		Remedy: append([]string{"Those limits protect the other clients. The log has each offender's address at the debug level, if you want to block it."},
			h.goAways.remedies(abuseRemedies)...),
		mild: true,
	})
}
