package e2e

// This file is an HTTP/2 client that works frame by frame. Unlike net/http's, it checks every window, has odd ones, and never
// waits under a mutex, so it can have any vice. One goroutine owns its state, and two others only move bytes.

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const defaultWindow, largestFrame = 65535, 16384

var errConnectionEnded = errors.New("the connection ended")

// multiplexer is the client's side of a connection.
type multiplexer struct {
	*visit
	out     bytes.Buffer // frames for the writer
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder

	streams  []*h2Stream // the open ones
	nextID   uint32
	unopened int
	agenda   []appointment
	failures []error

	// What the server may send: on the connection, on a new stream, and the same once it has acknowledged each SETTINGS.
	window, firstWindow int
	proposed            []int
	smallestWindow      int
	// What the client may send.
	credit, firstCredit int

	goingAway  bool
	lastServed uint32
}

type appointment struct {
	at time.Time
	do func()
}

func (m *multiplexer) after(d time.Duration, do func()) {
	m.agenda = append(m.agenda, appointment{time.Now().Add(d), do})
	slices.SortStableFunc(m.agenda, func(a, b appointment) int { return a.at.Compare(b.at) })
}

// The framer writes to memory, so its errors are ignored throughout.
func (v *visit) multiplex() error {
	m := &multiplexer{
		visit: v, nextID: 1, unopened: pick(v.random, 1, 2, 5, 20), lastServed: 1<<31 - 1,
		window: defaultWindow, firstWindow: defaultWindow, smallestWindow: defaultWindow, credit: defaultWindow, firstCredit: defaultWindow,
	}
	m.framer, m.encoder = http2.NewFramer(&m.out, nil), hpack.NewEncoder(&m.block)
	m.out.WriteString(http2.ClientPreface)
	tableSize, first, second := pick[uint32](v.random, 0, 100, 4096), m.anyWindow(), m.anyWindow()
	m.proposeWindow(first, http2.Setting{ID: http2.SettingHeaderTableSize, Val: tableSize})
	if oneIn(v.random, 3) {
		m.smallestWindow = min(m.smallestWindow, second)
		m.after(m.soon(), func() { m.proposeWindow(second) })
	}
	if oneIn(v.random, 2) {
		m.window += 1 << 30
		_ = m.framer.WriteWindowUpdate(0, 1<<30)
	}
	m.after(0, m.open)
	for range m.unopened - 1 {
		m.after(m.soon(), m.open)
	}
	err := m.run(tableSize)
	for len(m.streams) > 0 {
		m.end(m.streams[0], err)
	}
	if isWrong(err) || err != nil && m.unopened > 0 && !m.goingAway {
		m.failures = append(m.failures, err)
	}
	return errors.Join(m.failures...)
}

func (m *multiplexer) anyWindow() int {
	return pick(m.random, 1, 100, 1+m.random.IntN(40_000), defaultWindow, 6<<20)
}

func (m *multiplexer) soon() time.Duration {
	return time.Duration(m.random.Int64N(int64(pick(m.random, 1, 5*time.Millisecond, 50*time.Millisecond, m.freeze/5))))
}

func (m *multiplexer) proposeWindow(size int, others ...http2.Setting) {
	m.proposed, m.smallestWindow = append(m.proposed, size), min(m.smallestWindow, size)
	_ = m.framer.WriteSettings(append(others, http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(size)})...)
}

// run returns when every stream has ended, or else why the connection did.
func (m *multiplexer) run(tableSize uint32) error {
	frames, handled, writes := make(chan http2.Frame), make(chan struct{}), make(chan []byte)
	var readErr error
	var movers sync.WaitGroup
	movers.Go(func() {
		defer close(frames)
		readErr = readFrames(m.conn, tableSize, func(f http2.Frame) { frames <- f; <-handled })
	})
	movers.Go(func() {
		for p := range writes {
			_, _ = m.conn.Write(p) // the reader notices a failure
		}
	})
	defer func() {
		close(writes)
		m.wire.Close()
		close(handled)
		for range frames { // until the reader has ended
		}
		movers.Wait()
	}()
	for len(m.streams) > 0 || m.unopened > 0 && !m.goingAway {
		var write chan<- []byte
		var due <-chan time.Time
		if m.out.Len() > 0 {
			write = writes
		}
		if len(m.agenda) > 0 {
			due = at(m.agenda[0].at)
		}
		select {
		case write <- m.out.Bytes():
			m.out = bytes.Buffer{}
		case <-due:
			next := m.agenda[0]
			m.agenda = m.agenda[1:]
			next.do()
		case f, ok := <-frames:
			if !ok {
				return readErr
			}
			if err := m.onFrame(f); err != nil {
				return err
			}
			handled <- struct{}{}
		}
		m.upload()
	}
	return nil
}

// at returns a channel that is ready from moment on. It makes no timer for the past: in a synctest
// bubble its receiver would run that, and two timers that run at once can crash Go's race detector.
func at(moment time.Time) <-chan time.Time {
	if wait := time.Until(moment); wait > 0 {
		return time.After(wait)
	}
	past := make(chan time.Time)
	close(past)
	return past
}

func readFrames(conn io.Reader, tableSize uint32, handle func(http2.Frame)) error {
	framer := http2.NewFramer(nil, conn)
	framer.SetMaxReadFrameSize(largestFrame)
	framer.ReadMetaHeaders = hpack.NewDecoder(tableSize, nil)
	for first := true; ; first = false {
		f, err := framer.ReadFrame()
		_, badConnection := errors.AsType[http2.ConnectionError](err)
		_, badStream := errors.AsType[http2.StreamError](err)
		switch {
		case badConnection || badStream || errors.Is(err, http2.ErrFrameTooLarge) && !first: // a late preface gets HTTP/1.1's 408
			return wrong("a frame is malformed: %v: %v", err, framer.ErrorDetail())
		case err != nil:
			return fmt.Errorf("%w: %w", errConnectionEnded, err)
		}
		handle(f)
	}
}

func (m *multiplexer) onFrame(frame http2.Frame) error {
	s := m.find(frame.Header().StreamID)
	if frame.Header().StreamID >= m.nextID {
		return wrong("%v is for a stream that was never opened", frame)
	}
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		m.onSettings(f)
	case *http2.PingFrame:
		_ = m.framer.WritePing(true, f.Data)
	case *http2.GoAwayFrame:
		return m.onGoAway(f)
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			m.credit += int(f.Increment)
		} else if s != nil {
			s.credit += int(f.Increment)
		}
	case *http2.DataFrame:
		return m.onData(s, f)
	case *http2.MetaHeadersFrame:
		if s != nil {
			m.onHeaders(s, f)
		}
	case *http2.RSTStreamFrame:
		if s != nil {
			m.onReset(s, f.ErrCode)
		}
	}
	return nil
}

func (m *multiplexer) find(id uint32) *h2Stream {
	if i := slices.IndexFunc(m.streams, func(s *h2Stream) bool { return s.id == id }); i >= 0 {
		return m.streams[i]
	}
	return nil
}

func (m *multiplexer) onSettings(f *http2.SettingsFrame) {
	if f.IsAck() {
		m.firstWindow, m.proposed = m.proposed[0], m.proposed[1:]
		return
	}
	if size, ok := f.Value(http2.SettingInitialWindowSize); ok {
		m.firstCredit = int(size)
	}
	_ = m.framer.WriteSettingsAck()
}

func (m *multiplexer) onGoAway(f *http2.GoAwayFrame) error {
	switch {
	case f.ErrCode != http2.ErrCodeNo:
		return fmt.Errorf("GOAWAY with %v: %s", f.ErrCode, f.DebugData())
	case f.LastStreamID > m.lastServed || !m.draining() && !m.crowded: // an idle connection may make way
		return wrong("GOAWAY names stream %d, after %d; draining: %v", f.LastStreamID, m.lastServed, m.draining())
	}
	m.goingAway, m.lastServed = true, f.LastStreamID
	for _, s := range slices.Clone(m.streams) {
		if s.id > m.lastServed {
			m.onReset(s, http2.ErrCodeRefusedStream)
		}
	}
	return nil
}

func (m *multiplexer) onHeaders(s *h2Stream, f *http2.MetaHeadersFrame) {
	if s.response == nil {
		status, _ := strconv.Atoi(f.PseudoValue("status")) // 0 is a wrong status
		s.response, m.answering = &http.Response{StatusCode: status, Header: http.Header{}}, true
		for _, field := range f.RegularFields() {
			s.response.Header.Add(field.Name, field.Value)
		}
	}
	if f.StreamEnded() {
		m.end(s, nil)
	}
}

// onData is given no stream if the client has reset it.
func (m *multiplexer) onData(s *h2Stream, f *http2.DataFrame) error {
	size := int(f.Length)
	if size > 0 && (size > m.window || s != nil && size > m.firstWindow+s.window) {
		return wrong("%v overruns a window", f)
	}
	if size > 0 {
		m.window -= size
		m.after(0, func() {
			m.window += size
			_ = m.framer.WriteWindowUpdate(0, uint32(size))
		})
	}
	if s == nil {
		return nil
	}
	s.window -= size
	s.body = append(s.body, f.Data()...)
	s.arrived.Store(int64(len(s.body)))
	if f.StreamEnded() {
		m.end(s, nil)
	} else {
		m.consume(s)
	}
	return nil
}

func (m *multiplexer) onReset(s *h2Stream, code http2.ErrCode) {
	s.closed = true
	switch shed := s.response != nil && s.response.Header.Get("Retry-After") != ""; {
	case code == http2.ErrCodeRefusedStream && (shed || s.response == nil && m.draining()):
		m.forget(s) // it may be sent again
	case code == http2.ErrCodeInternal:
		m.end(s, errors.New("the stream was reset"))
	default:
		m.end(s, wrong("the stream was reset with %v", code))
	}
}
