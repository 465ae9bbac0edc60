package outbound

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/wire/http1"
	"github.com/rota/rota/internal/wire/http2"
	"github.com/rota/rota/reactor"
)

// mostUnread bounds the output of a connection whose server asks for acknowledgements, and does not read them.
const mostUnread = 4 << 20

var (
	errNotHTTP2       = &http2.Error{Code: http2.ProtocolError, Reason: "the upstream did not answer in HTTP/2"}
	errUnknownStream  = &http2.Error{Code: http2.ProtocolError, Reason: "a frame is for a stream that was never opened"}
	errWindowOverflow = &http2.Error{Code: http2.FlowControlError, Reason: "a window has grown beyond 2^31-1"}
	errUnread         = &http2.Error{Code: http2.EnhanceYourCalm, Reason: "the upstream sends frames, and reads none"}

	errGoAway = errors.New("it sent GOAWAY")
	errReset  = errors.New("the upstream reset the stream")
)

// ErrCancelled means that the upstream reset the stream with CANCEL, as a gRPC server does at a call's deadline.
var ErrCancelled = fmt.Errorf("%w with %v", errReset, http2.Cancel)

func malformed(reason string) error { return fmt.Errorf("%w: %s", http1.ErrResponse, reason) }

func (h *h2Conn) OnData(raw *reactor.Conn, in []byte) {
	h.heardAt = h.pool.core.Now()
	var f http2.Frame
	for len(in) > 0 && !sockets.Closing(raw) {
		rest, ok, err := h.reader.Next(&f, in, &h.pool.group.limits2)
		if !h.sawSettings && (err != nil || ok && f.Type != http2.Settings) {
			err = errNotHTTP2
		} else if ok {
			err = h.onFrame(&f)
		}
		if err != nil {
			h.fail(err)
			return
		}
		in = rest
	}
	if raw.Buffered() > mostUnread {
		h.fail(errUnread)
	}
	h.sendQueued()
}

// fail ends the connection for a mistake of the server's, which another attempt would meet again.
func (h *h2Conn) fail(err *http2.Error) {
	h.write(http2.AppendGoAway(h.buffer(), 0, err.Code, err.Reason))
	sockets.Dismiss(h.raw)
	h.retire()
	for _, c := range h.callsAfter(0) {
		c.Fail(fmt.Errorf("%w: %w", http1.ErrResponse, err))
	}
}

func (h *h2Conn) onFrame(f *http2.Frame) *http2.Error {
	switch f.Type {
	case http2.Settings:
		return h.onSettings(f)
	case http2.Ping:
		h.onPing(f)
	case http2.GoAway:
		h.onGoAway(f)
	case http2.Headers, http2.Data, http2.Reset, http2.WindowUpdate:
		return h.onStreamFrame(f)
	}
	return nil
}

func (h *h2Conn) onSettings(f *http2.Frame) *http2.Error {
	if f.Ack {
		h.link.Answered(h.pool.core.Clock())
		return nil
	}
	if !h.sawSettings {
		h.sawSettings, h.maxStreams = true, mostStreams
	}
	for s := range f.Settings() {
		switch s.ID {
		case http2.HeaderTableSize:
			h.encoder.SetTableSize(s.Value)
		case http2.MaxConcurrentStreams:
			h.maxStreams = int(min(s.Value, mostStreams))
		case http2.InitialWindowSize:
			for _, c := range h.calls {
				c.stream.sendWindow += int64(s.Value) - h.firstSendWindow
			}
			h.firstSendWindow = int64(s.Value)
		}
	}
	h.pool.streams = max(h.maxStreams, 1)
	h.write(http2.AppendSettingsAck(h.buffer()))
	for _, c := range h.callsAfter(0) {
		h.sendBody(c)
	}
	h.pool.advance()
	return nil
}

func (h *h2Conn) onPing(f *http2.Frame) {
	if data := [8]byte(f.Payload); !f.Ack {
		h.write(http2.AppendPing(h.buffer(), data, true))
	} else if data == window.Ping {
		h.link.Answered(h.pool.core.Clock())
	}
}

func (h *h2Conn) onGoAway(f *http2.Frame) {
	how := refused
	if f.Code == http2.NoError && f.LastStream > 0 {
		how = turnedOver
	}
	h.retire()
	for _, c := range h.callsAfter(f.LastStream) {
		h.lose(c, how, fmt.Errorf("%w with %v", errGoAway, f.Code))
	}
	h.restIfIdle()
}

func (h *h2Conn) onStreamFrame(f *http2.Frame) *http2.Error {
	switch {
	case f.Stream == 0: // a WINDOW_UPDATE
		h.sendWindow += int64(f.Increment)
		if h.sendWindow > http2.MaxWindow {
			return errWindowOverflow
		}
		return nil
	case f.Stream >= h.nextStream || f.Stream%2 == 0:
		return errUnknownStream
	case f.Type == http2.Headers:
		defer h.head.Reset()
		if err := h.decoder.Decode(&h.head, f.Payload, &h.pool.group.limits2); err != nil {
			return err
		}
	case f.Type == http2.Data:
		if increment := h.link.Received(f.Length); increment > 0 {
			h.write(http2.AppendWindowUpdate(h.buffer(), 0, increment))
		}
	}
	if c := h.calls[f.Stream]; c != nil {
		h.onCallFrame(c, f)
	}
	return nil
}

func (h *h2Conn) onCallFrame(c *Call, f *http2.Frame) {
	var err error
	switch {
	case f.Invalid != http2.NoError:
		err = malformed("a frame is a " + f.Invalid.String())
	case f.Type == http2.Headers:
		err = h.onHeaders(c, f.EndStream)
	case f.Type == http2.Data:
		err = h.onData(c, f)
	case f.Type == http2.WindowUpdate:
		c.stream.sendWindow += int64(f.Increment)
		h.sendBody(c)
	default:
		h.onReset(c, f.Code)
	}
	if err == nil && f.EndStream && !c.Done() {
		err = h.onEnd(c)
	}
	if err != nil {
		c.Fail(err)
	}
}

func (h *h2Conn) onReset(c *Call, code http2.Code) {
	c.via = nil
	h.detach(c)
	cause := ErrCancelled
	if code != http2.Cancel {
		cause = fmt.Errorf("%w with %v", errReset, code)
	}
	switch {
	case c.Reply.Status != 0:
		c.Fail(withCause(errCut, cause))
	case code == http2.RefusedStream:
		c.lost(refused, cause)
	default:
		c.Fail(cause)
	}
}

func (h *h2Conn) onHeaders(c *Call, endStream bool) error {
	head, limits := &h.head, &h.pool.group.limits2
	status := head.ResponseStatus()
	h.used = true
	switch {
	case head.Size > limits.Bytes || head.Count > limits.Fields:
		return malformed("its head is too large")
	case c.Reply.Status != 0 && head.IsTrailer() && endStream:
		c.Trailer = slices.Clone(head.Fields)
	case c.Reply.Status != 0 || status == 0 || status == http.StatusSwitchingProtocols || status < http.StatusOK && endStream:
		return malformed("its head or trailer breaks HTTP/2's rules")
	case status < http.StatusOK:
		c.gotInterim(Reply{Status: status, Fields: slices.Clone(head.Fields)})
	default:
		c.Reply = Reply{Status: status, Proto: "HTTP/2.0", Fields: append(c.Reply.Fields, head.Fields...), Length: head.ContentLength}
		c.gotHead()
	}
	return nil
}

func (h *h2Conn) onData(c *Call, f *http2.Frame) error {
	s := &c.stream
	s.received += int64(len(f.Payload))
	switch {
	case c.Reply.Status == 0:
		return malformed("its body came before its head")
	case f.Length > s.window.Credit:
		return malformed("its body overran the stream's window")
	case s.received > 0 && !c.hasReplyBody(), c.Reply.Length >= 0 && s.received > c.Reply.Length:
		return malformed("its body is longer than it may be")
	}
	s.window.Credit -= f.Padding + len(f.Payload)
	if len(f.Payload) > 0 {
		c.gotBody(f.Payload)
	}
	if !c.Done() && !f.EndStream && (c.Whole > 0 || f.Padding > 0) {
		c.noteRead()
	}
	return nil
}

func (h *h2Conn) onEnd(c *Call) error {
	if c.hasReplyBody() && c.stream.received < c.Reply.Length {
		return errCut
	}
	if !c.sentAll {
		h.write(http2.AppendReset(h.buffer(), c.stream.id, http2.Cancel))
	}
	c.via = nil
	h.detach(c)
	c.gotEnd()
	return nil
}
