// Package http2 is the wire format of HTTP/2 (RFC 9113), for either side of a connection. It does no I/O, and knows
// nothing of streams' states. A [Reader] turns bytes into frames, the Append functions do the reverse, and a
// [Decoder] and an [Encoder] deal with header blocks.
package http2

import (
	"encoding/binary"
	"fmt"
	"iter"
)

const (
	// Preface is how a client begins.
	Preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	// HeaderSize is the length of a frame's header.
	HeaderSize = 9
	// MaxPayload is the largest frame that every peer accepts. Rota neither sends nor accepts more.
	MaxPayload = 16 << 10
	// InitialWindow is the size of every flow-control window until the peer says otherwise.
	InitialWindow = 1<<16 - 1
	// MaxWindow is the largest flow-control window.
	MaxWindow = 1<<31 - 1
	// MaxStream is the highest stream identifier.
	MaxStream = 1<<31 - 1
)

// Type is a frame's type.
type Type uint8

// The types of frame. A [Reader] returns others too, which are to be ignored.
const (
	Data Type = iota
	Headers
	Priority
	Reset
	Settings
	PushPromise
	Ping
	GoAway
	WindowUpdate
	Continuation
)

const (
	flagEndStream  = 0x1
	flagAck        = 0x1
	flagEndHeaders = 0x4
	flagPadded     = 0x8
	flagPriority   = 0x20
)

// Frame is a frame that has been read. A header block is one frame, however many carried it.
// A DATA frame comes in pieces, as its bytes arrive.
type Frame struct {
	Type   Type
	Stream uint32
	// Payload is on loan until the next read. It is a piece of data, a header block, settings or a ping's bytes.
	Payload []byte

	EndStream bool // of Headers, and of the last piece of Data
	Ack       bool // of Settings and Ping
	Continued bool // a piece of Data that is not the frame's first
	// Length is what a whole Data frame takes of the windows, and Padding how much of that is no data. Only the first piece has them.
	Length, Padding int
	Increment       int    // of WindowUpdate
	Code            Code   // of Reset and GoAway
	LastStream      uint32 // of GoAway

	// Invalid is the stream error that the frame amounts to, or NoError. Its header block must still be decoded.
	Invalid Code
}

// Code says why a stream or a connection ended.
type Code uint32

// The error codes.
const (
	NoError Code = iota
	ProtocolError
	InternalError
	FlowControlError
	SettingsTimeout
	StreamClosed
	FrameSizeError
	RefusedStream
	Cancel
	CompressionError
	ConnectError
	EnhanceYourCalm
	InadequateSecurity
	HTTP11Required
)

var codeNames = [...]string{
	"NO_ERROR", "PROTOCOL_ERROR", "INTERNAL_ERROR", "FLOW_CONTROL_ERROR", "SETTINGS_TIMEOUT", "STREAM_CLOSED", "FRAME_SIZE_ERROR",
	"REFUSED_STREAM", "CANCEL", "COMPRESSION_ERROR", "CONNECT_ERROR", "ENHANCE_YOUR_CALM", "INADEQUATE_SECURITY", "HTTP_1_1_REQUIRED",
}

func (c Code) String() string {
	if c < Code(len(codeNames)) {
		return codeNames[c]
	}
	return fmt.Sprintf("error code %#x", uint32(c))
}

// Error is a connection error. Values are shared, and must not be modified.
type Error struct {
	Code   Code
	Reason string // fixed text, never the peer's bytes, so safe to send and log
}

func (e *Error) Error() string { return "HTTP/2 " + e.Code.String() + ": " + e.Reason }

// SettingID names a setting.
type SettingID uint16

// The settings.
const (
	HeaderTableSize SettingID = iota + 1
	EnablePush
	MaxConcurrentStreams
	InitialWindowSize
	MaxFrameSize
	MaxHeaderListSize
)

const settingSize = 6

// Setting is one entry of a SETTINGS frame.
type Setting struct {
	ID    SettingID
	Value uint32
}

// Settings yields those of a SETTINGS frame, in order.
func (f *Frame) Settings() iter.Seq[Setting] {
	return func(yield func(Setting) bool) {
		for p := f.Payload; len(p) >= settingSize; p = p[settingSize:] {
			if !yield(Setting{SettingID(binary.BigEndian.Uint16(p)), binary.BigEndian.Uint32(p[2:])}) {
				return
			}
		}
	}
}
