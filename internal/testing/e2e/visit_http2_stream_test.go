package e2e

// This file is what a multiplexer does on each of its streams.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing/iotest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// h2Stream has a vice of its own, which must cost its siblings nothing.
type h2Stream struct {
	*request
	id             uint32
	window, credit int // changes to the connection's first ones

	unsent    []byte
	uploading bool
	response  *http.Response
	body      []byte
	arrived   atomic.Int64

	vice             vice
	viceAt           int // bytes, both ways
	indulged, paused bool
	closed           bool
}

func (m *multiplexer) open() {
	const mostRoundTrips = 100
	if m.goingAway {
		return
	}
	s := &h2Stream{
		request: m.anyRequest(min(largestPayload, mostRoundTrips*m.smallestWindow)), id: m.nextID,
		vice: pick(m.random, virtuous, virtuous, virtuous, dawdles, freezes, resets, hangsUp),
	}
	if oneIn(m.random, 10) {
		s.request = m.newRequest("/events", 1+m.random.IntN(10))
	}
	if s.Body != nil {
		s.unsent, s.uploading = s.payload(), true
	}
	s.viceAt = upTo(m.random, s.size+len(s.unsent))
	if m.readers != nil {
		m.readers.Store(s.key, &s.arrived)
	}
	m.streams, m.nextID, m.unopened = append(m.streams, s), m.nextID+2, m.unopened-1
	fields := []string{":method", s.Method, ":scheme", "https", ":authority", s.Host, ":path", s.URL.Path}
	for _, name := range []string{"key", "size", "nap"} {
		fields = append(fields, name, s.Header.Get(name))
	}
	if s.ContentLength > 0 {
		fields = append(fields, "content-length", strconv.Itoa(s.size))
	}
	m.sendFields(s, !s.uploading, fields...)
	if s.vice == hangsUp { // at some time, and not at some byte
		m.after(m.soon(), func() { m.forget(s) })
	}
}

// sendFields takes names and values in turn.
func (m *multiplexer) sendFields(s *h2Stream, endStream bool, fields ...string) {
	m.block.Reset()
	for pair := range slices.Chunk(fields, 2) {
		_ = m.encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	first := m.block.Next(pick(m.random, m.block.Len(), 1+m.random.IntN(m.block.Len())))
	_ = m.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: first, EndStream: endStream, EndHeaders: m.block.Len() == 0})
	if m.block.Len() > 0 {
		_ = m.framer.WriteContinuation(s.id, true, m.block.Bytes())
	}
}

// upload gives the streams turns, until the writer has enough to do.
func (m *multiplexer) upload() {
	for sent := true; sent && m.out.Len() < 2*largestFrame; {
		sent = false
		for _, s := range slices.Clone(m.streams) {
			sent = m.sendData(s) || sent
		}
	}
}

func (m *multiplexer) sendData(s *h2Stream) (sent bool) {
	room := min(m.credit, m.firstCredit+s.credit, largestFrame)
	switch {
	case !s.uploading || s.paused || room <= 0 && len(s.unsent) > 0:
		return false
	case len(s.unsent) == 0 && oneIn(m.random, 2):
		s.uploading = false
		m.sendFields(s, true, "sum", "0")
		return true
	}
	size, padding := min(room, len(s.unsent), pick(m.random, room, 1+upTo(m.random, room))), []byte(nil)
	cost := size
	if size < room && oneIn(m.random, 8) {
		padding = make([]byte, min(room-size-1, m.random.IntN(256)))
		cost += 1 + len(padding)
	}
	s.uploading = size < len(s.unsent) || size > 0 && oneIn(m.random, 3)
	_ = m.framer.WriteDataPadded(s.id, !s.uploading, s.unsent[:size], padding)
	s.unsent, s.credit, m.credit = s.unsent[size:], s.credit-cost, m.credit-cost
	m.indulge(s)
	return true
}

// consume opens the window for what has arrived.
func (m *multiplexer) consume(s *h2Stream) {
	if s.URL.Path == "/events" && bytes.Contains(s.body, fmt.Appendf(nil, "data: %d\n", s.size-1)) {
		m.end(s, nil)
	}
	m.indulge(s)
	if !s.closed && !s.paused && s.window < 0 {
		_ = m.framer.WriteWindowUpdate(s.id, uint32(-s.window))
		s.window = 0
	}
}

func (m *multiplexer) indulge(s *h2Stream) {
	moved := len(s.body)
	if s.Body != nil {
		moved += s.size - len(s.unsent)
	}
	if s.indulged || moved < s.viceAt {
		return
	}
	s.indulged = true
	pause := dawdle
	switch s.vice {
	case virtuous, hangsUp:
		return
	case resets:
		m.forget(s)
		return
	case freezes:
		pause = m.freeze
	case dawdles:
	}
	s.paused = true
	m.after(pause, func() {
		s.paused = false
		m.consume(s)
	})
}

// forget resets the stream, unless it has closed.
func (m *multiplexer) forget(s *h2Stream) {
	if !s.closed {
		_ = m.framer.WriteRSTStream(s.id, http2.ErrCodeCancel)
	}
	s.closed = true
	m.streams = slices.DeleteFunc(m.streams, func(other *h2Stream) bool { return other == s })
}

// end judges what the stream has brought. cut is nil if its response is said to be whole.
func (m *multiplexer) end(s *h2Stream, cut error) {
	if m.find(s.id) == nil {
		return
	}
	isEvents := s.URL.Path == "/events"
	s.closed = s.closed || cut == nil && !s.uploading && !isEvents
	m.forget(s)
	err := cut
	if s.response != nil {
		body := io.Reader(bytes.NewReader(s.body))
		if cut != nil {
			body = io.MultiReader(body, iotest.ErrReader(cut))
		}
		s.response.Body, err = io.NopCloser(body), nil
	}
	if isEvents {
		err = m.judgeEvents(s.request, s.response, err)
	} else {
		err = m.judge(s.request, s.response, err)
	}
	switch guilty := s.indulged && s.vice == freezes; {
	case err == nil || errors.Is(err, errOver):
	case guilty && !isWrong(err):
		m.excused.Add(1)
	default:
		m.failures = append(m.failures, fmt.Errorf("stream %d: %w", s.id, err))
	}
}
