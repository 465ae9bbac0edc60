package proxy

import "encoding/binary"

// goingAway is a WebSocket Close frame from a server, with the code 1001.
var goingAway = []byte{0x88, 2, 0x03, 0xe9}

// frameTracker finds the ends of the WebSocket frames in a stream of bytes (RFC 6455, section 5.2).
type frameTracker struct {
	header   [14]byte
	have     int    // of the header
	left     uint64 // of the payload
	sawClose bool
}

func (f *frameTracker) between() bool { return f.have == 0 && f.left == 0 }

// follow returns how much of p it has passed over: all, unless it is to stop between two frames.
func (f *frameTracker) follow(p []byte, stop bool) (n int) {
	for n < len(p) && (!stop || !f.between()) {
		if f.left > 0 {
			skipped := min(f.left, uint64(len(p)-n))
			n, f.left = n+int(skipped), f.left-skipped
			continue
		}
		f.header[f.have] = p[n]
		n, f.have = n+1, f.have+1
		f.endHeader()
	}
	return n
}

func (f *frameTracker) endHeader() {
	const closeOpcode, lengthIn2Bytes, lengthIn8Bytes = 8, 126, 127
	size, length := 2+4*int(f.header[1]>>7), uint64(f.header[1]&0x7f) // a mask takes four bytes
	switch length {
	case lengthIn2Bytes:
		size, length = size+2, uint64(binary.BigEndian.Uint16(f.header[2:]))
	case lengthIn8Bytes:
		size, length = size+8, binary.BigEndian.Uint64(f.header[2:])
	}
	if f.have == size {
		f.have, f.left, f.sawClose = 0, length, f.sawClose || f.header[0]&0x0f == closeOpcode
	}
}
