package http2

import (
	"encoding/binary"
	"slices"
)

func appendHeader(dst []byte, length int, kind Type, flags byte, stream uint32) []byte {
	return append(dst, byte(length>>16), byte(length>>8), byte(length), byte(kind), flags,
		byte(stream>>24), byte(stream>>16), byte(stream>>8), byte(stream))
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// AppendDataHeader appends the start of a DATA frame, which length bytes must follow, at most [MaxPayload].
func AppendDataHeader(dst []byte, stream uint32, length int, endStream bool) []byte {
	return appendHeader(dst, length, Data, flagIf(endStream, flagEndStream), stream)
}

// BeginHeaders leaves room for a frame's header. The fields of an [Encoder] follow it, and then [EndHeaders].
func BeginHeaders(dst []byte) []byte { return append(dst, make([]byte, HeaderSize)...) }

// EndHeaders makes frames of the header block that was begun at dst[start].
func EndHeaders(dst []byte, start int, stream uint32, endStream bool) []byte {
	kind, flags, block := Headers, flagIf(endStream, flagEndStream), dst[start+HeaderSize:]
	if len(block) <= MaxPayload {
		appendHeader(dst[:start], len(block), kind, flags|flagEndHeaders, stream)
		return dst
	}
	dst, block = dst[:start], slices.Clone(block)
	for len(block) > 0 {
		n := min(len(block), MaxPayload)
		dst = append(appendHeader(dst, n, kind, flags|flagIf(n == len(block), flagEndHeaders), stream), block[:n]...)
		kind, flags, block = Continuation, 0, block[n:]
	}
	return dst
}

// AppendSettings appends a SETTINGS frame.
func AppendSettings(dst []byte, settings ...Setting) []byte {
	dst = appendHeader(dst, settingSize*len(settings), Settings, 0, 0)
	for _, s := range settings {
		dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(dst, uint16(s.ID)), s.Value)
	}
	return dst
}

// AppendSettingsAck appends the answer to one.
func AppendSettingsAck(dst []byte) []byte { return appendHeader(dst, 0, Settings, flagAck, 0) }

// AppendPing appends a PING frame, or with ack the answer to one.
func AppendPing(dst []byte, data [8]byte, ack bool) []byte {
	return append(appendHeader(dst, len(data), Ping, flagIf(ack, flagAck), 0), data[:]...)
}

// AppendReset appends a RST_STREAM frame.
func AppendReset(dst []byte, stream uint32, code Code) []byte {
	return binary.BigEndian.AppendUint32(appendHeader(dst, 4, Reset, 0, stream), uint32(code))
}

// AppendWindowUpdate appends a WINDOW_UPDATE frame, which on stream 0 is for the connection. increment must be positive.
func AppendWindowUpdate(dst []byte, stream uint32, increment int) []byte {
	return binary.BigEndian.AppendUint32(appendHeader(dst, 4, WindowUpdate, 0, stream), uint32(increment))
}

// AppendGoAway appends a GOAWAY frame.
func AppendGoAway(dst []byte, lastStream uint32, code Code, reason string) []byte {
	dst = binary.BigEndian.AppendUint32(appendHeader(dst, 8+len(reason), GoAway, 0, 0), lastStream)
	return append(binary.BigEndian.AppendUint32(dst, uint32(code)), reason...)
}
