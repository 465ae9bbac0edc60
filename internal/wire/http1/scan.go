package http1

import (
	"encoding/binary"
	"math/bits"
)

const (
	digits     = "0123456789"
	letters    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	tokenMarks = "!#$%&'*+-.^_`|~"

	// Multiplying a byte by lanes repeats it across a word.
	lanes = 0x0101010101010101
	low7  = 0x7f * lanes
	high  = 0x80 * lanes
)

var (
	tokenByte = byteSet(letters + digits + tokenMarks)
	hostByte  = byteSet(letters + digits + "-._~!$&'()*+,;=")
	hexByte   = byteSet(digits + "abcdefABCDEF")
)

func byteSet(members string) (set [256]bool) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

func isDigit(c byte) bool { return c-'0' < 10 }
func isSpace(c byte) bool { return c == ' ' || c == '\t' }

// isControl reports whether c is barred from a field value.
func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

// skipToken returns the index of the first byte from i on that is not part of a token.
func skipToken(b []byte, i int) int {
	for uint(i) < uint(len(b)) && tokenByte[b[i]] {
		i++
	}
	return i
}

func skipSpace(b []byte, i int) int {
	for uint(i) < uint(len(b)) && isSpace(b[i]) {
		i++
	}
	return i
}

func trimSpace(b []byte) []byte {
	b = b[skipSpace(b, 0):]
	for len(b) > 0 && isSpace(b[len(b)-1]) {
		b = b[:len(b)-1]
	}
	return b
}

// below sets the top bit of each byte of w that is less than c or is DEL.
// Adding one within seven bits wraps DEL to zero, so one comparison finds both.
func below(w, c uint64) uint64 {
	return ^((w&low7+lanes)&low7 + (0x7f-c)*lanes | w) & high
}

// equal sets the top bit of each byte of w that is c.
func equal(w, c uint64) uint64 {
	w ^= c * lanes
	return ^(w&low7 + low7 | w) & high
}

// skipText returns the index of the first control byte from i on, tabs included.
func skipText(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if m := below(binary.LittleEndian.Uint64(b[i:i+8]), ' '); m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
	}
	for i < len(b) && b[i] >= ' ' && b[i] != 0x7f {
		i++
	}
	return i
}

// skipTarget returns the index of the first byte from i on that may need
// attention in a target: DEL, '?', or anything up to '%', which takes in
// controls, space and '#'.
func skipTarget(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		w := binary.LittleEndian.Uint64(b[i : i+8])
		if m := below(w, '%'+1) | equal(w, '?'); m != 0 {
			return i + bits.TrailingZeros64(m)>>3
		}
	}
	for i < len(b) && b[i] > '%' && b[i] != '?' && b[i] != 0x7f {
		i++
	}
	return i
}

// ValidName reports whether name is a non-empty token, as a field name must be.
func ValidName(name string) bool {
	for i := range len(name) {
		if !tokenByte[name[i]] {
			return false
		}
	}
	return name != ""
}

// EqualFold reports whether b and s are equal, ignoring the case of ASCII letters only.
func EqualFold(b []byte, s string) bool {
	if len(b) != len(s) {
		return false
	}
	for i, c := range b {
		if c != s[i] && (c^s[i] != 0x20 || (c|0x20)-'a' >= 26) {
			return false
		}
	}
	return true
}
