package http2

import "encoding/binary"

var (
	errTooLarge         = &Error{FrameSizeError, "a frame is larger than 16,384 bytes"}
	errWrongSize        = &Error{FrameSizeError, "a frame has the wrong size for its type"}
	errNeedsStream      = &Error{ProtocolError, "a frame that needs a stream is on stream 0"}
	errNeedsConnection  = &Error{ProtocolError, "a frame for the connection is on a stream"}
	errPadding          = &Error{ProtocolError, "a frame's padding is longer than the frame"}
	errBlockInterrupted = &Error{ProtocolError, "another frame came inside a header block"}
	errNoBlock          = &Error{ProtocolError, "a CONTINUATION frame came outside a header block"}
	errPush             = &Error{ProtocolError, "server push is not enabled"}
	errSetting          = &Error{ProtocolError, "a setting is out of range"}
	errWindowSetting    = &Error{FlowControlError, "the initial window is out of range"}
	errNoIncrement      = &Error{ProtocolError, "the connection's window was increased by 0"}
	errContinuations    = &Error{EnhanceYourCalm, "too many CONTINUATION frames"}
	errBlockTooLarge    = &Error{EnhanceYourCalm, "a header block is far too large"}
	errTooManySettings  = &Error{EnhanceYourCalm, "too many settings in a frame"}
)

// maxSettings bounds a frame's settings, as some cost a step for each stream.
const maxSettings = 32

// Limits bounds a header block.
type Limits struct {
	// Bytes and Fields bound its names and values, beyond which they are dropped, and the head is marked.
	// A block of four times as many bytes, compressed or not, ends the connection.
	Bytes, Fields int
	// Continuations bounds the frames after its first.
	Continuations int
}

func (l *Limits) fatalSize() int { return 4 * max(l.Bytes, MaxPayload) }

// Reader cuts a connection's bytes into frames, and checks all that needs no knowledge of streams.
// Its zero value is ready. Between frames it holds no memory.
type Reader struct {
	partial []byte // the start of a frame

	// The DATA frame or the header block that has begun.
	stream            uint32
	endStream         bool
	dataLeft, padLeft int
	block             []byte
	blockFrames       int
	invalid           Code
}

// Held returns the memory that r holds.
func (r *Reader) Held() int { return cap(r.partial) + cap(r.block) }

// Unfinished reports whether a header block has begun and not ended, or some frame of which nothing could be returned yet.
func (r *Reader) Unfinished() bool { return r.partial != nil || r.blockFrames > 0 }

// Next reads a frame from the start of in, and returns what is left. If ok is false, it has kept all of in, and needs more.
// After an error, r must not be used again.
func (r *Reader) Next(f *Frame, in []byte, limits *Limits) (rest []byte, ok bool, err *Error) {
	for len(in) > 0 && !ok && err == nil {
		if r.dataLeft+r.padLeft > 0 {
			*f = Frame{Stream: r.stream, Continued: true}
			in = r.takeData(f, in)
			ok = len(f.Payload) > 0 || f.EndStream
			continue
		}
		var raw []byte
		raw, in, err = r.cut(in)
		if raw == nil {
			break
		}
		ok, err = r.parse(f, raw, limits)
		if ok && f.Type == Data {
			in = r.takeData(f, in)
		}
	}
	return in, ok, err
}

func lengthOf(header []byte) int { return int(binary.BigEndian.Uint32(header) >> 8) }

// needed returns how much of a frame must have arrived before it can be parsed.
func needed(header []byte) int {
	switch length := lengthOf(header); {
	case Type(header[3]) != Data:
		return HeaderSize + length
	case header[4]&flagPadded != 0:
		return HeaderSize + min(length, 1)
	default:
		return HeaderSize
	}
}

// cut returns as much of the next frame as is needed, or nil. It copies only a frame that arrives in parts.
func (r *Reader) cut(in []byte) (raw, rest []byte, err *Error) {
	if r.partial == nil && len(in) >= HeaderSize && lengthOf(in) <= MaxPayload {
		if n := needed(in); n <= len(in) {
			return in[:n], in[n:], nil
		}
	}
	in = r.fill(in, HeaderSize)
	if len(r.partial) < HeaderSize {
		return nil, nil, nil
	}
	if lengthOf(r.partial) > MaxPayload {
		return nil, nil, errTooLarge
	}
	in = r.fill(in, needed(r.partial))
	if len(r.partial) == needed(r.partial) {
		raw, r.partial = r.partial, nil
	}
	return raw, in, nil
}

func (r *Reader) fill(in []byte, size int) (rest []byte) {
	n := min(max(size-len(r.partial), 0), len(in))
	r.partial = append(r.partial, in[:n]...)
	return in[n:]
}

func (r *Reader) takeData(f *Frame, in []byte) (rest []byte) {
	n := min(r.dataLeft, len(in))
	padding := min(r.padLeft, len(in)-n)
	r.dataLeft, r.padLeft = r.dataLeft-n, r.padLeft-padding
	f.Payload, f.EndStream = in[:n], r.endStream && r.dataLeft+r.padLeft == 0
	return in[n+padding:]
}

func (r *Reader) parse(f *Frame, raw []byte, limits *Limits) (ok bool, err *Error) {
	flags := raw[4]
	*f = Frame{Type: Type(raw[3]), Stream: binary.BigEndian.Uint32(raw[5:]) & MaxStream, Payload: raw[HeaderSize:]}
	switch {
	case r.blockFrames > 0 && (f.Type != Continuation || f.Stream != r.stream):
		return false, errBlockInterrupted
	case f.Stream == 0 && f.Type <= Reset:
		return false, errNeedsStream
	case f.Type == Headers:
		return r.beginBlock(f, flags)
	case f.Type == Data:
		err = r.beginData(f, flags, lengthOf(raw))
	case f.Type == Continuation:
		return r.continueBlock(f, flags, limits)
	default:
		err = f.parseControl(flags)
	}
	return err == nil, err
}

func (r *Reader) beginData(f *Frame, flags byte, length int) *Error {
	f.Length = length
	if flags&flagPadded != 0 {
		if length == 0 {
			return errWrongSize
		}
		r.padLeft = int(f.Payload[0])
		f.Padding = 1 + r.padLeft
	}
	if f.Padding > length {
		return errPadding
	}
	r.stream, r.endStream, r.dataLeft = f.Stream, flags&flagEndStream != 0, length-f.Padding
	return nil
}

func (r *Reader) beginBlock(f *Frame, flags byte) (ok bool, err *Error) {
	f.EndStream = flags&flagEndStream != 0
	if flags&(flagPadded|flagPriority) != 0 {
		if err := f.trimHeaders(flags); err != nil {
			return false, err
		}
	}
	if flags&flagEndHeaders != 0 {
		return true, nil
	}
	r.stream, r.endStream, r.invalid = f.Stream, f.EndStream, f.Invalid
	r.block, r.blockFrames = append(r.block, f.Payload...), 1
	return false, nil
}

const prioritySize = 5

// trimHeaders removes the padding and the priority, which RFC 9113 has deprecated.
func (f *Frame) trimHeaders(flags byte) *Error {
	p, padding := f.Payload, 0
	if flags&flagPadded != 0 {
		if len(p) == 0 {
			return errWrongSize
		}
		p, padding = p[1:], int(p[0])
	}
	if flags&flagPriority != 0 {
		if len(p) < prioritySize {
			return errWrongSize
		}
		f.checkPriority(p)
		p = p[prioritySize:]
	}
	if padding > len(p) {
		return errPadding
	}
	f.Payload = p[:len(p)-padding]
	return nil
}

func (f *Frame) checkPriority(p []byte) {
	if dependsOn := binary.BigEndian.Uint32(p) & MaxStream; dependsOn == f.Stream {
		f.Invalid = ProtocolError
	}
}

func (r *Reader) continueBlock(f *Frame, flags byte, limits *Limits) (ok bool, err *Error) {
	switch {
	case r.blockFrames == 0:
		return false, errNoBlock
	case r.blockFrames > limits.Continuations:
		return false, errContinuations
	case len(r.block)+len(f.Payload) > limits.fatalSize():
		return false, errBlockTooLarge
	}
	r.block = append(r.block, f.Payload...)
	r.blockFrames++
	if flags&flagEndHeaders == 0 {
		return false, nil
	}
	f.Type, f.Payload, f.EndStream, f.Invalid = Headers, r.block, r.endStream, r.invalid
	r.block, r.blockFrames = nil, 0
	return true, nil
}

func (f *Frame) parseControl(flags byte) *Error {
	switch p := f.Payload; {
	case f.Stream != 0 && (f.Type == Settings || f.Type == Ping || f.Type == GoAway):
		return errNeedsConnection
	case f.Type == PushPromise:
		return errPush
	case f.Type == Settings:
		f.Ack = flags&flagAck != 0
		return f.checkSettings()
	case f.Type == Priority && len(p) == prioritySize:
		f.checkPriority(p)
	case f.Type == Priority:
		f.Invalid = FrameSizeError
	case f.Type == Reset && len(p) == 4:
		f.Code = Code(binary.BigEndian.Uint32(p))
	case f.Type == Ping && len(p) == 8:
		f.Ack = flags&flagAck != 0
	case f.Type == GoAway && len(p) >= 8:
		f.LastStream, f.Code, f.Payload = binary.BigEndian.Uint32(p)&MaxStream, Code(binary.BigEndian.Uint32(p[4:])), p[8:]
	case f.Type == WindowUpdate && len(p) == 4:
		return f.parseIncrement()
	case f.Type < Continuation:
		return errWrongSize
	}
	return nil
}

func (f *Frame) parseIncrement() *Error {
	f.Increment = int(binary.BigEndian.Uint32(f.Payload) & MaxWindow)
	switch {
	case f.Increment > 0:
	case f.Stream == 0:
		return errNoIncrement
	default:
		f.Invalid = ProtocolError
	}
	return nil
}

func (f *Frame) checkSettings() *Error {
	switch size := len(f.Payload); {
	case size%settingSize != 0 || f.Ack && size > 0:
		return errWrongSize
	case size > maxSettings*settingSize:
		return errTooManySettings
	}
	for s := range f.Settings() {
		switch {
		case s.ID == EnablePush && s.Value > 1, s.ID == MaxFrameSize && (s.Value < MaxPayload || s.Value >= 1<<24):
			return errSetting
		case s.ID == InitialWindowSize && s.Value > MaxWindow:
			return errWindowSetting
		}
	}
	return nil
}
