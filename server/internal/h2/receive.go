package h2

// This file acts on each frame that arrives.

import (
	"errors"
	"fmt"

	"github.com/rota/rota/internal/loopio/window"
	"github.com/rota/rota/internal/metrics"
	"github.com/rota/rota/internal/wire/http2"
)

var (
	errPreface        = &http2.Error{Code: http2.ProtocolError, Reason: "the connection does not begin with the preface and its settings"}
	errEvenStream     = &http2.Error{Code: http2.ProtocolError, Reason: "a client's streams have odd identifiers"}
	errIdleStream     = &http2.Error{Code: http2.ProtocolError, Reason: "a frame is for a stream that was never opened"}
	errStreamOrder    = &http2.Error{Code: http2.ProtocolError, Reason: "a stream's identifier is lower than an earlier one"}
	errClosedStream   = &http2.Error{Code: http2.StreamClosed, Reason: "a header block is for a stream that has closed"}
	errWindowOverflow = &http2.Error{Code: http2.FlowControlError, Reason: "a window has grown beyond 2^31-1"}

	errStreamReset = errors.New("the client reset the HTTP/2 stream")
)

func (c *conn) receive(p []byte) *http2.Error {
	if n := min(len(c.preface), len(p)); n > 0 {
		if string(p[:n]) != c.preface[:n] {
			return errPreface
		}
		c.preface, p = c.preface[n:], p[n:]
	}
	c.lastBeforeRead = c.lastStream
	var f http2.Frame
	for len(p) > 0 && c.phase != closed {
		rest, ok, err := c.reader.Next(&f, p, &c.service.limits)
		if !ok {
			return err
		}
		if c.timeout == frameTimeout {
			c.timeout = spentTimeout
		}
		if err := c.onFrame(&f); err != nil {
			return err
		}
		p = rest
	}
	return nil
}

func (c *conn) onFrame(f *http2.Frame) *http2.Error {
	switch {
	case !c.sawSettings && (f.Type != http2.Settings || f.Ack):
		return errPreface
	case f.Type == http2.Headers:
		return c.onHeaders(f)
	case f.Type == http2.Settings:
		return c.onSettings(f)
	case f.Type == http2.Ping:
		return c.onPing(f)
	case f.Type == http2.WindowUpdate && f.Stream == 0:
		return c.onWindowUpdate(f)
	case f.Type == http2.Priority && f.Invalid != http2.NoError:
		return c.reject(f.Stream, f.Invalid)
	case f.Type != http2.Data && f.Type != http2.Reset && f.Type != http2.WindowUpdate:
		return c.spendControlFrame() // priorities, a client's GOAWAY and unknown types ask for nothing
	case f.Stream > c.lastStream || f.Stream%2 == 0:
		return errIdleStream
	case f.Type == http2.Data:
		return c.onData(f)
	case f.Type == http2.Reset:
		return c.onReset(f)
	default:
		return c.onWindowUpdate(f)
	}
}

// reject resets a stream, open or not, for a mistake of the client's.
func (c *conn) reject(id uint32, code http2.Code) *http2.Error {
	if id > c.lastStream { // a stream that was never opened cannot be reset
		return &http2.Error{Code: code, Reason: "a PRIORITY frame is malformed"}
	}
	c.sendReset(id, code)
	if x := c.find(id); x != nil {
		x.close(fmt.Errorf("the client broke the rules of its HTTP/2 stream: %v", code))
	}
	return c.spendReset()
}

func (c *conn) sendReset(id uint32, code http2.Code) {
	c.lastReset = max(c.lastReset, id)
	c.out = http2.AppendReset(c.buffer(), id, code)
	switch code {
	case http2.NoError: // the response is complete, and the rest of the upload is not needed
	case http2.RefusedStream:
		c.service.meter.Reset(metrics.ResetRefused)
	case http2.InternalError:
		c.service.meter.Reset(metrics.ResetAborted)
	default:
		c.service.meter.Reset(metrics.ResetProtocol)
	}
}

// mayHaveCrossedReset reports whether the client may have sent a frame for this closed stream before it heard of that.
func (c *conn) mayHaveCrossedReset(id uint32) bool { return id <= c.lastReset }

func (c *conn) onHeaders(f *http2.Frame) *http2.Error {
	switch {
	case f.Stream%2 == 0:
		return errEvenStream
	case f.Stream > c.lastStream:
		return c.onRequest(f)
	}
	trailer := new(http2.Head)
	if err := c.decoder.Decode(trailer, f.Payload, &c.service.limits); err != nil {
		return err
	}
	switch x := c.find(f.Stream); {
	case x == nil && c.mayHaveCrossedReset(f.Stream):
		return c.spendControlFrame()
	case x == nil && f.Stream == c.lastStream:
		return errClosedStream
	case x == nil:
		return errStreamOrder
	case x.upload.ended:
		return c.reject(f.Stream, http2.StreamClosed)
	case !f.EndStream || f.Invalid != http2.NoError || !trailer.IsTrailer() || !x.upload.isWhole():
		return c.reject(f.Stream, http2.ProtocolError)
	default:
		x.receiveTrailer(trailer)
		return nil
	}
}

func (c *conn) onRequest(f *http2.Frame) *http2.Error {
	x := c.service.getStream()
	if err := c.decoder.Decode(&x.head, f.Payload, &c.service.limits); err != nil {
		return err
	}
	c.lastStream = f.Stream
	c.service.newStreams++
	var code http2.Code
	switch {
	case f.Invalid != http2.NoError || !x.head.IsRequest() || f.EndStream && x.head.ContentLength > 0:
		code = http2.ProtocolError
	case len(c.streams) >= c.service.cfg.MaxStreams || c.phase >= finishing:
		code = http2.RefusedStream
	default:
		x.open(c, f.Stream, f.EndStream)
		return nil
	}
	c.service.putStream(x)
	return c.reject(f.Stream, code)
}

func (c *conn) onData(f *http2.Frame) *http2.Error {
	c.received += int64(f.Length)
	if increment := c.link.Received(f.Length); increment > 0 {
		c.out = http2.AppendWindowUpdate(c.buffer(), 0, increment)
	}
	x, size := c.find(f.Stream), f.Length-f.Padding
	switch {
	case x == nil && !f.Continued && !c.mayHaveCrossedReset(f.Stream), x != nil && x.upload.ended:
		return c.reject(f.Stream, http2.StreamClosed)
	case x != nil:
		if code := x.receiveData(f); code != http2.NoError {
			return c.reject(f.Stream, code)
		}
	}
	if size > 0 {
		c.controlFrames.earn(framesEarned)
	} else if !f.Continued {
		return c.spendControlFrame()
	}
	return nil
}

func (c *conn) onReset(f *http2.Frame) *http2.Error {
	x := c.find(f.Stream)
	// A client that has waited for a reply, or seen some of it, is no attacker. Such resets can be many, as under overload.
	rapid := f.Stream > c.lastBeforeRead || x != nil && !x.response.Committed && c.service.Core.Now()-x.openedAt < rapidReset
	if x != nil {
		c.service.meter.Reset(metrics.ResetByClient)
		x.close(errStreamReset)
	}
	if rapid {
		return c.spendReset()
	}
	return c.spendControlFrame()
}

func (c *conn) onWindowUpdate(f *http2.Frame) *http2.Error {
	switch x := c.find(f.Stream); {
	case f.Stream == 0:
		c.sendWindow += int64(f.Increment)
		if c.sendWindow > http2.MaxWindow {
			return errWindowOverflow
		}
	case x == nil:
	case f.Invalid != http2.NoError:
		return c.reject(f.Stream, f.Invalid)
	case !x.growSendWindow(int64(f.Increment)):
		return c.reject(f.Stream, http2.FlowControlError)
	}
	if f.Increment < tinyIncrement {
		return c.spendControlFrame()
	}
	return nil
}

func (c *conn) onSettings(f *http2.Frame) *http2.Error {
	if f.Ack {
		c.link.Answered(c.service.Core.Clock())
		return c.spendControlFrame()
	}
	c.sawSettings = true
	for s := range f.Settings() {
		switch s.ID {
		case http2.HeaderTableSize:
			c.encoder.SetTableSize(s.Value)
		case http2.InitialWindowSize:
			for _, x := range c.streams {
				if !x.growSendWindow(int64(s.Value) - c.firstSendWindow) {
					return errWindowOverflow
				}
			}
			c.firstSendWindow = int64(s.Value)
		}
	}
	c.out = http2.AppendSettingsAck(c.buffer())
	return c.spendControlFrame()
}

func (c *conn) onPing(f *http2.Frame) *http2.Error {
	switch data := [8]byte(f.Payload); {
	case !f.Ack:
		c.out = http2.AppendPing(c.buffer(), data, true)
	case data == window.Ping:
		c.link.Answered(c.service.Core.Clock())
	case data == shutdownPing:
		c.answered = true
		c.sendFinalGoAway()
	}
	return c.spendControlFrame()
}
