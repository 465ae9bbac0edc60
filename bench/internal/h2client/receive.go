package h2client

import (
	"fmt"
	"net/http"

	"github.com/rota/rota/bench/internal/reply"
	"github.com/rota/rota/internal/wire/http2"
)

var (
	limits = http2.Limits{Bytes: 256 << 10, Fields: 1000, Continuations: 256}

	errUnopened  = fmt.Errorf("%w: it is on a stream that was never opened", reply.ErrBad)
	errWindow    = fmt.Errorf("%w: a flow-control window is out of range", reply.ErrBad)
	errMalformed = fmt.Errorf("%w: it is malformed", reply.ErrBad)
	errLength    = fmt.Errorf("%w: its length is not the one that it stated", reply.ErrBad)
)

// Receive takes all of p. After an error, only [Session.Abort] may be called.
func (s *Session[T]) Receive(p []byte) error {
	var f http2.Frame
	for len(p) > 0 {
		rest, ok, bad := s.reader.Next(&f, p, &limits)
		switch {
		case !s.ready && (bad != nil || ok && (f.Type != http2.Settings || f.Ack)):
			return ErrNotHTTP2
		case bad != nil:
			return fmt.Errorf("%w: %w", reply.ErrBad, bad)
		case !ok:
			return nil
		}
		if err := s.onFrame(&f); err != nil {
			return err
		}
		p = rest
	}
	return nil
}

func (s *Session[T]) onFrame(f *http2.Frame) error {
	switch {
	case f.Type == http2.Priority || f.Type > http2.Continuation:
		return nil
	case f.Stream == 0:
		return s.onConnectionFrame(f)
	case f.Stream >= s.nextID || f.Stream%2 == 0:
		return errUnopened
	case f.Type == http2.Data:
		s.acknowledge(0, &s.received, f.Length)
	case f.Type == http2.Headers:
		s.head.Reset()
		if bad := s.decoder.Decode(&s.head, f.Payload, &limits); bad != nil {
			return fmt.Errorf("%w: %w", reply.ErrBad, bad)
		}
	}
	st := s.streams[f.Stream]
	if st == nil { // it has ended, and the server did not know yet
		return nil
	}
	if err := s.onStreamFrame(st, f); err != nil {
		s.reset(st, http2.ProtocolError, err)
	}
	return nil
}

func (s *Session[T]) onConnectionFrame(f *http2.Frame) error {
	switch {
	case f.Ack:
	case f.Type == http2.Settings:
		s.applySettings(f)
	case f.Type == http2.Ping:
		s.out = http2.AppendPing(s.out, [8]byte(f.Payload), true)
	case f.Type == http2.GoAway:
		return s.onGoAway(f)
	case f.Increment > http2.MaxWindow-s.window:
		return errWindow
	default:
		s.window += f.Increment
	}
	return nil
}

func (s *Session[T]) applySettings(f *http2.Frame) {
	for setting := range f.Settings() {
		switch value := int(min(setting.Value, http2.MaxWindow)); setting.ID {
		case http2.HeaderTableSize:
			s.encoder.SetTableSize(setting.Value)
			s.blockOf = nil
		case http2.MaxConcurrentStreams:
			s.maxStreams = value
		case http2.InitialWindowSize:
			for _, st := range s.streams {
				st.window += value - s.streamWindow
				s.enqueue(st)
			}
			s.streamWindow = value
		}
	}
	s.ready, s.out = true, http2.AppendSettingsAck(s.out)
}

func (s *Session[T]) onGoAway(f *http2.Frame) error {
	switch {
	case f.Code != http2.NoError:
		return fmt.Errorf("%w with %s", ErrGoAway, f.Code)
	case f.LastStream == 0:
		s.dropAbove(0, ErrRefused)
	default:
		s.dropAbove(f.LastStream, ErrLeftOver)
	}
	return nil
}

// onStreamFrame returns an error for the stream alone.
func (s *Session[T]) onStreamFrame(st *stream[T], f *http2.Frame) error {
	switch {
	case f.Invalid != http2.NoError:
		return errMalformed
	case f.Type == http2.Reset && f.Code == http2.RefusedStream:
		s.drop(st, ErrRefused)
	case f.Type == http2.Reset:
		s.drop(st, ErrReset)
	case f.Type == http2.WindowUpdate && st.window > http2.MaxWindow-f.Increment:
		return errWindow
	case f.Type == http2.WindowUpdate:
		st.window += f.Increment
		s.enqueue(st)
	case st.answered:
		return errMalformed
	case f.Type == http2.Headers:
		return s.onHead(st, f.EndStream)
	default:
		return s.onData(st, f)
	}
	return nil
}

func (s *Session[T]) onHead(st *stream[T], end bool) error {
	switch status := s.head.ResponseStatus(); {
	case st.status != 0:
		if !end || !s.head.IsTrailer() {
			return errMalformed
		}
	case status >= http.StatusOK:
		st.status, st.left, st.sized = status, s.head.ContentLength, s.head.ContentLength >= 0
		if st.bodiless || status == http.StatusNoContent || status == http.StatusNotModified {
			st.left, st.sized = 0, true
		}
	case status == 0 || end:
		return errMalformed
	}
	if end {
		return s.finish(st)
	}
	return nil
}

func (s *Session[T]) onData(st *stream[T], f *http2.Frame) error {
	if st.status == 0 {
		return errMalformed
	}
	st.left -= int64(len(f.Payload))
	if f.EndStream {
		return s.finish(st)
	}
	s.acknowledge(st.id, &st.received, f.Length)
	return nil
}

func (s *Session[T]) acknowledge(stream uint32, received *int, n int) {
	*received += n
	if *received >= receiveWindow/2 {
		s.out, *received = http2.AppendWindowUpdate(s.out, stream, *received), 0
	}
}

// finish leaves open a stream whose reply came early. The rest of its body is sent, unless the server resets it.
func (s *Session[T]) finish(st *stream[T]) error {
	if st.sized && st.left != 0 {
		return errLength
	}
	st.answered = true
	s.done(st.tag, st.status, nil)
	if len(st.unsent) == 0 {
		s.release(st)
	}
	return nil
}
